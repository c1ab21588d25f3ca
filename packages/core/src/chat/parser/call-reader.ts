import type { Tool } from '../../contract/chat';
import { around, openingOf } from '../format/pattern';
import type { ToolSyntax } from '../format/tool-syntax';
import { readJsonArguments, readWholeJsonCall } from './json-call';
import { readLiterals } from './literals';
import { readClosing, readPattern } from './read-pattern';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';
import { TaggedArgumentReader } from './tagged-arguments';

/** Splits the pattern of a call that is one JSON object into the text before it, the key of the name, and the text after. */
const JSON_OBJECT_CALL = /^([^{]*)\{[^]*"(\w+)": "\$name"[^]*\}([^}]*)$/;

/** The beginning of a call, up to its arguments. */
interface CallHead {
  readonly name: string;
  /** What is left of its pattern after the arguments. */
  readonly closing: string;
  /** Set if the arguments had to be read along with the name. */
  readonly argumentsText?: string;
}

/** Reads tool calls in one syntax. */
export class CallReader {
  private readonly spellings: readonly string[];

  constructor(
    private readonly input: Scanner,
    private readonly out: ReplyWriter,
    private readonly syntax: Required<ToolSyntax>,
    private readonly tools: readonly Tool[],
  ) {
    this.spellings = [syntax.call, ...syntax.otherCalls];
  }

  /** Reads one or more calls. If no call comes next, it gives false and consumes nothing. */
  *readCalls(): Reading<boolean> {
    const { input, syntax } = this;
    let head = yield* input.attempt(this.readHead(syntax.start));
    if (!head) return false;
    for (; head; head = yield* input.attempt(this.readHead(syntax.separator))) yield* this.readRest(head);
    yield* readClosing(input, syntax.end);
    return true;
  }

  private *readHead(before: string): Reading<CallHead | undefined> {
    const { input, spellings } = this;
    if (!(yield* readPattern(input, before))) return undefined;
    for (const spelling of spellings) {
      const head = yield* input.attempt(this.readUsualHead(spelling));
      if (head) return head;
    }
    for (const spelling of spellings) {
      const head = yield* input.attempt(this.readUnusualJson(spelling));
      if (head) return head;
    }
    return undefined;
  }

  private *readUsualHead(spelling: string): Reading<CallHead | undefined> {
    const { input } = this;
    const [opening, closing] = around(spelling, 'arguments');
    const name = (yield* readPattern(input, opening))?.name;
    if (name === undefined || !this.mayBeCalled(name)) return undefined;
    // Without the first character of what follows, a name may have been cut short.
    yield* input.run(/\s/);
    const next = yield* input.peek();
    const isComplete = this.syntax.arguments === 'json' ? next === '{' : next !== '' || !/\$name\s*$/.test(opening);
    return isComplete ? { name, closing } : undefined;
  }

  private *readUnusualJson(spelling: string): Reading<CallHead | undefined> {
    const [, opening, nameKey, closing] = JSON_OBJECT_CALL.exec(spelling) ?? [];
    if (!nameKey || !(yield* readPattern(this.input, opening))) return undefined;
    const call = yield* readWholeJsonCall(this.input, nameKey);
    return call && this.mayBeCalled(call.name) ? { ...call, closing } : undefined;
  }

  /** A marked call of an unknown tool is still a call, so that the caller can tell the model of its mistake. */
  private mayBeCalled(name: string): boolean {
    if (this.tools.some((tool) => tool.name === name)) return true;
    return !this.syntax.unmarked && /^[^\s"{}]+$/.test(name);
  }

  private *readRest({ name, closing, argumentsText }: CallHead): Reading {
    const { input, out } = this;
    const notation = this.syntax.arguments;
    out.startCall(name);
    if (notation === 'json') {
      if (argumentsText === undefined) yield* readJsonArguments(input, out);
      else out.addArguments(argumentsText);
      out.endCall();
      yield* this.readJsonClosing(closing);
      return;
    }

    out.addArguments('{');
    let isWhole: boolean;
    if (typeof notation === 'object') {
      const schema = this.tools.find((tool) => tool.name === name)?.parameters;
      const call = { ...notation, closing, schema, readSequel: () => this.readSequel() };
      isWhole = yield* new TaggedArgumentReader(input, out, call).read();
    } else {
      isWhole = yield* readLiterals(input, (json) => out.addArguments(json));
      yield* readClosing(input, closing);
    }
    if (isWhole) out.addArguments('}');
    out.endCall();
  }

  /** Spellings that begin alike may end differently, as when one has an id after the arguments. */
  private *readJsonClosing(closing: string): Reading {
    for (const spelling of this.spellings) {
      const other = around(spelling, 'arguments')[1];
      if (other.includes('$') && (yield* readPattern(this.input, other))) return;
    }
    yield* readClosing(this.input, closing);
  }

  private *readSequel(): Reading<boolean> {
    const { input, syntax } = this;
    yield* input.run(/\s/);
    for (const opening of [openingOf(syntax.separator + syntax.call), openingOf(syntax.end)])
      if (opening !== '' && (yield* input.isNext(opening))) return true;
    return (yield* input.peek()) === '';
  }
}
