import { bareTool, type FunctionTool, type Tool } from '../../contract/chat';
import type { Token } from '../../contract/token';
import type { Tokenizer } from '../../contract/tokenizer';
import { TokenstepError } from '../../errors';
import type { Injection, Output } from '../../generation/result';
import { checkOptionNames } from '../../option-names';
import { StoppedText } from '../../text/stopped-text';
import { isReplyMarker, noToolFormat, resolveFormat, type ReplyFormat, type ReplySyntax } from '../format/reply-format';
import { ReplyWriter, type Reply, type ReplyEvent } from './reply';
import { ReplyReader } from './reply-reader';
import { Scanner, type Reading } from './scanner';

/** What a {@link ReplyParser} looks for. */
export interface ReplyOptions {
  /** How the model writes. See {@link detectReplyFormat}. */
  format: ReplyFormat;
  /** The tools that it may call. With none, whatever looks like a call is text. */
  tools?: readonly (Tool | FunctionTool)[];
  /** The generation's stop strings, since its tokens include those that spelled one. */
  stop?: string | readonly string[];
  /** False leaves the text and the thinking out of `reply`, so that they are only in the events. */
  collect?: boolean;
}

/** It also takes the options of a reply's grammar, so that one object can serve both. */
const REPLY_OPTIONS = {
  format: true,
  tools: true,
  stop: true,
  collect: true,
  schema: true,
  grammar: true,
  toolChoice: true,
  parallelCalls: true,
} as const;

/**
 * Separates thinking, text and tool calls as they come. The reply does not depend on how its text was cut into tokens
 * or pushes. Nothing is dropped but markers and the white space beside them: what fails to be a call is text.
 */
export interface ReplyParser {
  /**
   * Takes a chunk or its tokens, and gives what is now certain. Only a whole chunk tells it of a hook that opened or
   * closed the thinking.
   */
  push(chunk: ArrayLike<Token> | Pick<Output, 'tokens' | 'injected'>): ReplyEvent[];
  /** Ends the reply, and gives what was held back. */
  flush(): ReplyEvent[];
  /** The sum of the events so far. */
  readonly reply: Reply;
  /** How many of the tokens so far came before the end of the thinking's text. */
  readonly thinkingTokens: number;
}

/**
 * Starts a {@link ReplyParser}.
 *
 * @example
 * ```ts
 * import { createReplyParser, detectReplyFormat, stream, type Model, type Tool } from '@tokenstep/core';
 *
 * async function ask(model: Model, content: string, tools: Tool[]): Promise<void> {
 *   const prompt = model.tokenizer.encodeChat([{ role: 'user', content }], { tools });
 *   const parser = createReplyParser(model.tokenizer, { format: detectReplyFormat(model.tokenizer, prompt), tools });
 *   for await (const chunk of stream(model, { prompt })) console.log(parser.push(chunk));
 *   console.log(parser.flush(), parser.reply.calls);
 * }
 * ```
 */
export function createReplyParser(tokenizer: Tokenizer, options: ReplyOptions): ReplyParser {
  checkOptionNames('createReplyParser', options, REPLY_OPTIONS);
  const { format, tools = [], stop = [], collect = true } = options;
  const syntax = resolveFormat(format);
  if (tools.length > 0 && !syntax.tools) throw noToolFormat();
  return new TokenParser(tokenizer, syntax, tools.map(bareTool), stop, new ReplyWriter(collect));
}

/** Turns tokens into text, and lets the reader go as far as that text allows. */
class TokenParser implements ReplyParser {
  thinkingTokens = 0;
  private readonly input = new Scanner();
  private readonly text: StoppedText;
  private readonly reader: ReplyReader;
  private readonly reading: Reading;
  private tokenCount = 0;
  private hasEnded = false;

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly syntax: ReplySyntax,
    tools: readonly Tool[],
    stop: string | readonly string[],
    private readonly out: ReplyWriter,
  ) {
    this.text = new StoppedText(tokenizer, [stop].flat(), (marker) => isReplyMarker(syntax, marker));
    this.reader = new ReplyReader(this.input, this.out, syntax, tools);
    this.reading = this.reader.read();
    this.reading.next();
  }

  get reply(): Reply {
    return this.out.reply;
  }

  push(chunk: Parameters<ReplyParser['push']>[0]): ReplyEvent[] {
    this.checkNotEnded();
    const { tokens, injected = [] } = 'tokens' in chunk ? chunk : { tokens: chunk };
    const waiting = [...injected];
    // A token at a time, so that no search for a marker runs over the whole of a long push.
    for (const token of Array.from(tokens)) {
      while (waiting.length > 0 && waiting[0].index <= this.tokenCount) this.inject(waiting.shift() as Injection);
      this.tokenCount++;
      this.read(this.text.push(token));
    }
    for (const injection of waiting) this.inject(injection);
    return this.out.take();
  }

  flush(): ReplyEvent[] {
    this.checkNotEnded();
    this.hasEnded = true;
    this.read(this.text.flush());
    return this.out.take();
  }

  /** Injected text is not output, so all that counts of it is whether it opens or closes the thinking. */
  private inject({ tokens }: Injection): void {
    const { thinkingStart, thinkingEnd } = this.syntax;
    const text = this.tokenizer.decode(tokens);
    if (this.reader.part === 'start' && text.includes(thinkingStart)) this.read(this.text.insert(thinkingStart));
    if (this.reader.part !== 'answer' && text.includes(thinkingEnd)) this.read(this.text.insert(thinkingEnd));
  }

  private read(text: string): void {
    const thought = this.out.lengths.thinking;
    this.input.add(text);
    if (this.hasEnded) this.input.end();
    this.reading.next();
    if (this.out.lengths.thinking > thought) this.thinkingTokens = this.tokenCount;
  }

  private checkNotEnded(): void {
    if (this.hasEnded) throw new TokenstepError('DISPOSED', 'This reply has been flushed: start another parser.');
  }
}
