import { jsonTypeOf, parseJson } from '../../json';
import { around, openingOf, tagsOf, wordsOf } from '../format/pattern';
import type { TaggedArguments } from '../format/tool-syntax';
import { readJsonText } from './json-call';
import { escapeJson, pythonToJson } from './literals';
import { ANY_TYPE, parameterTypes } from './parameter-types';
import { readClosing, readPattern, type HoleValues } from './read-pattern';
import type { ReplyWriter } from './reply';
import type { Reading, Scanner } from './scanner';

/** The call whose arguments are being read. */
export interface TaggedCall extends TaggedArguments {
  /** The text that follows the arguments. */
  readonly closing: string;
  /** The tool's schema. */
  readonly schema: unknown;
  /** Reads what may follow the closing text: the end of the reply, the end of the calls, or another call. */
  readSequel(): Reading<boolean>;
}

/** Reads arguments such as `<parameter=city>Oslo</parameter>`, and writes them as the members of a JSON object. */
export class TaggedArgumentReader {
  /** The pattern before a value, and the tag after one. */
  private readonly head: string;
  private readonly endTag: string;
  /** Whether a value stands on lines of its own, whose first and last line breaks are not part of it. */
  private readonly usesLines: boolean;
  /** The places where a value may end, if it lacks its end tag too. */
  private readonly boundaries: readonly string[];

  constructor(
    private readonly input: Scanner,
    private readonly out: ReplyWriter,
    private readonly call: TaggedCall,
  ) {
    const [head, tail] = around(call.parameter, 'value');
    this.head = head;
    this.endTag = tail.trim();
    this.usesLines = head.endsWith('\n');
    const tags = [this.endTag, openingOf(head), ...tagsOf(call.closing)];
    this.boundaries = tags.flatMap((tag) => [tag, `\n${tag}`]);
  }

  /** Reads the call's closing text too, and gives whether there was any. */
  *read(): Reading<boolean> {
    let comma = '';
    for (let holes; (holes = yield* readPattern(this.input, this.head)); comma = ', ') {
      this.out.addArguments(`${comma}${JSON.stringify(holes.key)}: `);
      yield* this.readValue(this.typesOf(holes));
    }
    return yield* this.readEndOfCall();
  }

  /** A word that an argument's own tags have too does not show that the call has ended. */
  private *readEndOfCall(): Reading<boolean> {
    const { closing, parameter } = this.call;
    return (yield* readClosing(this.input, closing)).some((word) => !wordsOf(parameter).includes(word));
  }

  /** A string has no quotes, so only its tag or the tool's schema tells the string `1` from the number. */
  private typesOf({ key, type, isString }: HoleValues): readonly string[] {
    if (type === 'string' || isString === 'true') return ['string'];
    return type !== undefined || isString !== undefined ? ANY_TYPE : parameterTypes(this.call.schema, key);
  }

  private *readValue(types: readonly string[]): Reading {
    const { input, out } = this;
    const { quotes } = this.call;
    const isQuoted = quotes !== undefined && (yield* input.accept(quotes[0]));
    if (isQuoted || (types.length === 1 && types[0] === 'string')) {
      const write = (piece: string): void => out.addArguments(escapeJson(piece));
      out.addArguments('"');
      if (isQuoted) yield* input.until(quotes[1], write);
      if (yield* this.readText(write)) out.addArguments('"');
      return;
    }
    const container = yield* input.attempt(this.readContainer(types));
    if (container !== undefined) {
      out.addArguments(container);
      return;
    }
    let text = '';
    const isWhole = yield* this.readText((piece) => (text += piece));
    // Some templates print a value as Python does.
    const json = parseJson(text) === undefined ? pythonToJson(text) : text.trim();
    const value = parseJson(json);
    const isJson = value !== undefined && typeof value !== 'string' && types.includes(jsonTypeOf(value));
    out.addArguments(isJson ? json : `"${escapeJson(text)}${isWhole ? '"' : ''}`);
  }

  /** An array or an object is read as JSON first, since its strings may hold any tag. */
  private *readContainer(types: readonly string[]): Reading<string | undefined> {
    const json = yield* readJsonText(this.input, ['[', '{']);
    const value = parseJson(json);
    if (value === undefined || !types.includes(jsonTypeOf(value))) return undefined;
    return (yield* this.input.acceptSpaced(this.endTag)) ? json : undefined;
  }

  /** Hands over a value's text, and consumes its end tag. False if the reply ends first. */
  private *readText(onText: (piece: string) => void): Reading<boolean> {
    const { input, endTag } = this;
    const isOnLines = this.usesLines && (yield* input.accept('\n')) && !(yield* input.isNext(endTag));
    while ((yield* input.upTo(this.boundaries, onText)) !== undefined) {
      const hasBreak = yield* input.accept('\n');
      if (yield* input.accept(endTag)) {
        if (hasBreak && !this.usesLines) onText('\n');
        // A value on lines of its own ends at the start of a line, and so may hold the end tag elsewhere.
        if (hasBreak || !isOnLines || (yield* input.foresee(this.readAfterValue()))) return true;
        onText(endTag);
      } else if (yield* input.foresee(this.readAfterValue())) {
        return true;
      } else {
        onText((hasBreak ? '\n' : '') + input.take(1));
      }
    }
    return false;
  }

  /** Another argument of this tool, or the end of the call. */
  private *readAfterValue(): Reading<boolean> {
    const { input, call } = this;
    const next = yield* readPattern(input, this.head);
    if (!next) return (yield* this.readEndOfCall()) && (yield* call.readSequel());
    const { properties } = Object(call.schema) as { properties?: unknown };
    return properties === undefined || Object.hasOwn(Object(properties) as object, next.key ?? '');
  }
}
