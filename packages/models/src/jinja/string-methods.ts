import { capitalize, charsOf, sliceChars, SPACE, splitLines, strip } from './characters';
import { formatWithBraces, pad } from './format';
import { STEP, type Meter } from './meter';
import { fail, listOf, textOf, tuple, typeName, type Arguments, type Value } from './values';

/** The caller has paid for reading the text and the arguments. */
type Method = (text: string, args: Arguments, meter: Meter) => Value;

const WORD = new RegExp(`[^${SPACE.source.slice(1)}+`, 'g');

/** The methods of Python's `str`. */
export const STRING_METHODS = new Map<string, Method>(
  Object.entries({
    upper: (text) => text.toUpperCase(),
    lower: (text) => text.toLowerCase(),
    capitalize,
    title: (text) => text.replace(/\p{Cased}+/gu, capitalize),
    strip: (text, args) => strip(text, 'both', args.optionalText(0, 'chars')),
    lstrip: (text, args) => strip(text, 'left', args.optionalText(0, 'chars')),
    rstrip: (text, args) => strip(text, 'right', args.optionalText(0, 'chars')),
    removeprefix: (text, args) =>
      text.startsWith(args.text(0, 'prefix')) ? text.slice(args.text(0, 'prefix').length) : text,
    removesuffix(text, args) {
      const suffix = args.text(0, 'suffix');
      return text.endsWith(suffix) ? text.slice(0, text.length - suffix.length) : text;
    },
    startswith: (text, args, meter) => hasAffix(text, args, meter, (part, prefix) => part.startsWith(prefix)),
    endswith: (text, args, meter) => hasAffix(text, args, meter, (part, suffix) => part.endsWith(suffix)),
    find: (text, args, meter) => find(text, args, meter, 'indexOf'),
    rfind: (text, args, meter) => find(text, args, meter, 'lastIndexOf'),
    index: (text, args, meter) => found(find(text, args, meter, 'indexOf')),
    rindex: (text, args, meter) => found(find(text, args, meter, 'lastIndexOf')),
    count: (text, args, meter) =>
      piecesBetween(within(text, args).part, meter.search(text, args.text(0, 'sub'))).length - 1,
    replace: (text, args, meter) =>
      replace(meter, text, args.text(0, 'old'), args.text(1, 'new'), args.integer(2, 'count', -1)),
    split: (text, args, meter) => split(text, args, meter, false),
    rsplit: (text, args, meter) => split(text, args, meter, true),
    splitlines(text, args, meter) {
      const lines = splitLines(text, args.flag(0, 'keepends'));
      meter.makeList(lines.length);
      return lines;
    },
    partition: (text, args, meter) =>
      partition(text, meter.search(text, args.text(0, 'sep')), 'indexOf') ?? tuple(text, '', ''),
    rpartition: (text, args, meter) =>
      partition(text, meter.search(text, args.text(0, 'sep')), 'lastIndexOf') ?? tuple('', '', text),
    join(text, args, meter) {
      const items = meter.iterate(args.get(0, 'iterable'));
      return meter.join(
        items.map((item) => textOf(item) ?? fail(`join takes str, not ${typeName(item)}`)),
        text,
      );
    },
    format: (text, args, meter) => formatWithBraces(meter, text, args),
    ljust: (text, args, meter) => justify(meter, text, args, args.optionalText(1, 'fillchar') ?? ' ', '<'),
    rjust: (text, args, meter) => justify(meter, text, args, args.optionalText(1, 'fillchar') ?? ' ', '>'),
    zfill: (text, args, meter) => justify(meter, text, args, '0', '='),
    isdigit: (text) => /^\p{Nd}+$/u.test(text),
    isnumeric: (text) => /^\p{N}+$/u.test(text),
    isalpha: (text) => /^\p{L}+$/u.test(text),
    isalnum: (text) => /^[\p{L}\p{N}]+$/u.test(text),
    isspace: (text) => text !== '' && strip(text, 'left') === '',
    islower: isLower,
    isupper: isUpper,
  } satisfies Record<string, Method>),
);

export function isLower(text: string): boolean {
  return text === text.toLowerCase() && text !== text.toUpperCase();
}

export function isUpper(text: string): boolean {
  return text === text.toUpperCase() && text !== text.toLowerCase();
}

/** @param count - The most to replace, or -1 for all. */
export function replace(meter: Meter, text: string, old: string, replacement: string, count: number): string {
  const pieces = piecesBetween(text, meter.search(text, old));
  meter.spend(STEP * pieces.length);
  const end = count < 0 ? pieces.length : count + 1;
  return [meter.join(pieces.slice(0, end), replacement), ...pieces.slice(end)].join(old);
}

/** The empty text occurs before and after each character. */
function piecesBetween(text: string, separator: string): string[] {
  return separator === '' ? ['', ...Array.from(text), ''] : text.split(separator);
}

/** The part of a text between the second and the third argument. */
function within(text: string, args: Arguments): { part: string; start: number } {
  if (args.positional.length < 2) return { part: text, start: 0 };
  const chars = charsOf(text);
  const given = args.integer(1, 'start', 0);
  const start = given < 0 ? Math.max(0, chars.length + given) : given;
  return { part: sliceChars(chars, start, args.integer(2, 'end', chars.length)), start };
}

function hasAffix(
  text: string,
  args: Arguments,
  meter: Meter,
  test: (part: string, affix: string) => boolean,
): boolean {
  const { part } = within(text, args);
  const given = args.get(0, 'affix');
  const affixes = listOf(given) ? meter.iterate(given) : [given];
  return affixes.some((affix) =>
    test(part, meter.read(textOf(affix) ?? fail(`an affix must be a str, not ${typeName(affix)}`))),
  );
}

function find(text: string, args: Arguments, meter: Meter, search: 'indexOf' | 'lastIndexOf'): number {
  const { part, start } = within(text, args);
  const index = part[search](meter.search(text, args.text(0, 'sub')));
  return index < 0 ? -1 : start + charsOf(part.slice(0, index)).length;
}

export function found(index: number): number {
  return index < 0 ? fail('index finds nothing') : index;
}

function partition(text: string, separator: string, search: 'indexOf' | 'lastIndexOf'): Value {
  const index = text[search](separator);
  return index < 0 ? undefined : tuple(text.slice(0, index), separator, text.slice(index + separator.length));
}

function split(text: string, args: Arguments, meter: Meter, isFromRight: boolean): string[] {
  const separator = args.optionalText(0, 'sep');
  const most = args.integer(1, 'maxsplit', -1);
  if (separator === '') fail('split needs a separator that is not empty');
  const words = separator === undefined ? [...text.matchAll(WORD)] : [];
  const pieces = separator === undefined ? words.map(([word]) => word) : text.split(meter.search(text, separator));
  meter.makeList(pieces.length);
  if (most < 0 || pieces.length <= most) return pieces;

  const cut = isFromRight ? pieces.length - most : most;
  if (isFromRight) {
    const rest =
      separator === undefined
        ? text.slice(0, words[cut - 1].index + pieces[cut - 1].length)
        : pieces.slice(0, cut).join(separator);
    return [rest, ...pieces.slice(cut)];
  }
  const rest = separator === undefined ? text.slice(words[cut].index) : pieces.slice(cut).join(separator);
  return [...pieces.slice(0, cut), rest];
}

function justify(meter: Meter, text: string, args: Arguments, fill: string, align: string): string {
  const width = args.integer(0, 'width');
  meter.makeText(Math.max(0, width) * fill.length);
  return pad(text, width, fill, align);
}
