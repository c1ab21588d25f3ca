import type { Tool } from '../../contract/chat';
import type { ReplySyntax } from '../format/reply-format';
import { CallReader } from './call-reader';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';

/** Reads a whole reply: any thinking, and then text and calls. */
export class ReplyReader {
  /** How far it has come. At the `'start'`, the model may yet begin to think. */
  part: 'start' | 'thinking' | 'answer' = 'start';
  private readonly calls?: CallReader;

  constructor(
    private readonly input: Scanner,
    private readonly out: ReplyWriter,
    private readonly syntax: ReplySyntax,
    tools: readonly Tool[],
  ) {
    if (syntax.tools && tools.length > 0) this.calls = new CallReader(input, out, syntax.tools, tools);
  }

  *read(): Reading {
    if (this.syntax.thinking !== 'none') yield* this.readThinking();
    this.part = 'answer';
    yield* this.readAnswer();
    this.out.end();
  }

  private *readThinking(): Reading {
    const { input, out } = this;
    const { thinking, thinkingStart, thinkingEnd } = this.syntax;
    // A model may open its thinking again although the prompt did, and may close it without having opened it.
    const hasOpened = yield* input.acceptSpaced(thinkingStart.trim());
    if (hasOpened || thinking === 'open') {
      this.part = 'thinking';
      yield* input.until(thinkingEnd, (text) => out.say('thinking', text));
    } else if (!(yield* input.acceptSpaced(thinkingEnd))) {
      return;
    }
    this.part = 'answer';
    yield* input.run(/\s/);
  }

  private *readAnswer(): Reading {
    const { input, out, syntax, calls } = this;
    const silent = syntax.answerMarkers;
    const isUnmarked = syntax.tools?.unmarked ?? false;
    const stops = calls && !isUnmarked ? [...syntax.callOpenings, ...silent] : silent;
    const say = (text: string): void => out.say('text', text);

    yield* this.readAny(silent);
    // An unmarked call stands only at the start, or straight after a marker.
    if (calls && isUnmarked) yield* calls.readCalls();
    while ((yield* input.upTo(stops, say)) !== undefined) {
      if (calls && !isUnmarked && (yield* calls.readCalls())) continue;
      if (!(yield* this.readAny(silent))) say(input.take(1));
      else if (calls && isUnmarked) yield* calls.readCalls();
    }
  }

  private *readAny(markers: readonly string[]): Reading<boolean> {
    for (const marker of markers) if (yield* this.input.acceptSpaced(marker)) return true;
    return false;
  }
}
