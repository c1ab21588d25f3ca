import { SPACE, strip } from './characters';
import { fail } from './values';

/** `text` is output between the tags. `open` is `{{` or `{%`, and `close` the end of either. */
export interface Token {
  readonly kind: 'text' | 'open' | 'close' | 'name' | 'symbol' | 'string' | 'integer' | 'float' | 'end';
  readonly value: string;
  /** Where it begins in the source. */
  readonly at: number;
}

const TAG_START = /\{([{%#])([-+]?)/g;
const RAW_START = /\s*raw\s*(-?)%\}/y;
const RAW_END = /\{%([-+]?)\s*endraw\s*([-+]?)%\}/g;
const COMMENT_END = /([-+]?)#\}/g;
const TAG_ENDS: Record<string, RegExp> = { '{': /(-?)\}\}/y, '%': /([-+]?)%\}/y };
const SPACES = new RegExp(`${SPACE.source}*`, 'y');

const WORDS: [Token['kind'], RegExp][] = [
  ['name', /[\p{ID_Start}_]\p{ID_Continue}*/uy],
  ['float', /(?<!\.)\d[\d_]*((\.\d[\d_]*)?e[+-]?\d+|\.\d[\d_]*)/iy],
  ['integer', /0x[\da-f_]+|\d[\d_]*/iy],
  ['string', /'[^'\\]*(?:\\[^][^'\\]*)*'|"[^"\\]*(?:\\[^][^"\\]*)*"/y],
  ['symbol', /\/\/|\*\*|[=!<>]=|[-+/*%~[\](){}<>=.:|,]/y],
];

const ESCAPE = /\\(?:([0-7]{1,3})|(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|([^]))/g;
const ESCAPED: Partial<Record<string, string>> = {
  ...{ n: '\n', r: '\r', t: '\t', a: '\x07', b: '\b', f: '\f', v: '\v' },
  ...{ '\n': '', '\\': '\\', "'": "'", '"': '"' },
};

export function syntaxError(source: string, at: number, problem: string): never {
  return fail(`line ${source.slice(0, at).split('\n').length} ${problem}`);
}

/** Splits a template as Jinja does with `trim_blocks` and `lstrip_blocks`, which `transformers` sets. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let at = 0;

  /** Moves past the next match, if there is one. */
  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = at;
    const match = pattern.exec(source);
    if (match) at = pattern.lastIndex;
    return match;
  }

  /** The text before a tag. A `-` removes all white space there, and a statement alone on its line loses its indent. */
  function addText(start: number, end: number, sign: string, isStatement: boolean): void {
    let value = source.slice(start, end);
    const lineStart = value.lastIndexOf('\n') + 1;
    const startsLine = lineStart > 0 || start === 0 || source[start - 1] === '\n';
    if (sign === '-') value = strip(value, 'right');
    else if (sign === '' && isStatement && startsLine && strip(value.slice(lineStart), 'left') === '')
      value = value.slice(0, lineStart);
    if (value !== '') tokens.push({ kind: 'text', value, at: start });
  }

  /** After a tag, a `-` removes all white space, and a statement loses one line break. */
  function skipAfter(sign: string, isStatement: boolean): void {
    if (sign === '-') take(SPACES);
    else if (sign === '' && isStatement && source[at] === '\n') at++;
  }

  function readWord(): Token {
    const start = at;
    for (const [kind, pattern] of WORDS) {
      const word = take(pattern)?.[0];
      if (word !== undefined) return { kind, value: kind === 'string' ? unescape(word.slice(1, -1)) : word, at: start };
    }
    return syntaxError(source, at, at < source.length ? `has a stray ${source[at]}` : 'ends inside a tag');
  }

  function readTag(kind: string): void {
    tokens.push({ kind: 'open', value: `{${kind}`, at });
    // Inside a dict, `}}` closes two dicts and not the tag.
    for (let openBraces = 0; ;) {
      take(SPACES);
      const end = openBraces === 0 ? take(TAG_ENDS[kind]) : null;
      if (end) {
        tokens.push({ kind: 'close', value: end[0], at: end.index });
        skipAfter(end[1], kind === '%');
        return;
      }
      const token = readWord();
      if (token.kind === 'symbol') openBraces += Number(token.value === '{') - Number(token.value === '}');
      tokens.push(token);
    }
  }

  for (let start = 0, tag; (tag = take(TAG_START)); start = at) {
    const [, kind, sign] = tag;
    addText(start, tag.index, sign, kind !== '{');
    const raw = kind === '%' ? take(RAW_START) : null;
    if (raw) {
      skipAfter(raw[1], false);
      const rawStart = at;
      const end = take(RAW_END) ?? syntaxError(source, at, 'has a raw block with no endraw');
      addText(rawStart, end.index, end[1], true);
      skipAfter(end[2], true);
    } else if (kind === '#') {
      skipAfter((take(COMMENT_END) ?? syntaxError(source, at, 'has a comment with no end'))[1], true);
    } else {
      readTag(kind);
    }
  }
  addText(at, source.length, '', false);
  tokens.push({ kind: 'end', value: '', at: source.length });
  return tokens;
}

function unescape(text: string): string {
  return text.replace(ESCAPE, (whole, octal?: string, hex?: string, letter?: string) => {
    if (letter !== undefined) return ESCAPED[letter] ?? whole;
    return String.fromCodePoint(hex ? parseInt(hex.slice(1), 16) : parseInt(octal ?? '', 8));
  });
}
