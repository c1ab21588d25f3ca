/**
 * How a model writes tool calls, as patterns: literal text with holes, such as `$name`. A grammar writes a pattern's
 * white space as it stands, and the parser takes any in its place.
 *
 * @example
 * ```ts
 * import type { ToolSyntax } from '@tokenstep/core';
 *
 * // <calls>weather({"city": "Oslo"}); time({})</calls>
 * const syntax: ToolSyntax = { start: '<calls>', call: '$name($arguments)', separator: '; ', end: '</calls>' };
 * ```
 */
export interface ToolSyntax {
  /**
   * One call, with `$name` and then `$arguments`. It may also have `$id` and `$index`, which are passed over when it is
   * read. It must begin with literal text, unless `start` does.
   */
  readonly call: string;
  /** Other ways in which the model writes a call. They are read, and never forced. */
  readonly otherCalls?: readonly string[];
  /** How the arguments are written. Default: `'json'`. */
  readonly arguments?: Notation | TaggedArguments;
  /** What comes before the first call. */
  readonly start?: string;
  /** What comes between two calls. */
  readonly separator?: string;
  /** What comes after the last call. */
  readonly end?: string;
  /** Whether the model makes several calls in one reply. Default: true. */
  readonly parallel?: boolean;
  /** Set if no marker tells a call from an answer. A call then begins the reply, and has the name of a tool. */
  readonly unmarked?: boolean;
  /** The id that the chat template needs an earlier call to have, with `$name` and `$index`. */
  readonly id?: string;
}

/**
 * How a value is written.
 *
 * - `'json'`: the arguments are one object, `{"city": "Oslo", "exact": true}`
 * - `'python'`: they are keyword arguments, `city="Oslo", exact=True`
 * - `'gemma'`: they are the inside of an object with bare keys, `city:<|"|>Oslo<|"|>,exact:true`
 */
export type Notation = 'json' | 'python' | 'gemma';

/** Arguments that each stand between tags. A string has no quotes, and any other value is JSON. */
export interface TaggedArguments {
  /**
   * One argument, with `$key` and then `$value`. Between the two it may have `$type`, which is the value's JSON type,
   * or `$isString`, which is `true` or `false`. Without those, the tool's schema tells the string `1` from the number.
   */
  readonly parameter: string;
  /** Two texts between which a string may stand, so that it can hold tags, as in XML's `<![CDATA[` and `]]>`. */
  readonly quotes?: readonly [start: string, end: string];
}

/** The special token on each side of a string in Gemma's notation. */
export const GEMMA_QUOTE = '<|"|>';
