import { calculate, toMarkup } from './arithmetic';
import { capitalize, charsOf, SPACE, sliceChars, splitLines, strip } from './characters';
import { compare } from './compare';
import { formatWithPercent, roundHalfEven } from './format';
import { getItem, getSlice, pairsOf, readArguments } from './members';
import { STEP, type Meter } from './meter';
import { passesTest } from './predicates';
import { repr, str, toJson } from './print';
import { replace } from './string-methods';
import { Arguments, fail, Float, isTrue, Items, keyOf, listOf, Markup, numberOf, textOf, typeName } from './values';
import type { Dict, Value } from './values';

type Filter = (value: Value, args: Arguments, meter: Meter) => Value;
type TextFilter = (text: string, args: Arguments, meter: Meter) => Value;
type ListFilter = (items: readonly Value[], args: Arguments, meter: Meter) => Value;

const TITLE_WORD = new RegExp(`[^({[<${SPACE.source.slice(1, -1)}-]+`, 'g');

/** These take any value as the text that it prints as. */
const TEXT_FILTERS: Record<string, TextFilter> = {
  upper: (text) => text.toUpperCase(),
  lower: (text) => text.toLowerCase(),
  capitalize,
  title: (text) => text.replace(TITLE_WORD, capitalize),
  trim: (text, args) => strip(text, 'both', args.optionalText(0, 'chars')),
  wordcount: (text) => text.match(/[\p{L}\p{N}_]+/gu)?.length ?? 0,
  replace(text, args, meter) {
    const [old, replacement] = [args.get(0, 'old'), args.get(1, 'new')].map((value) => str(meter, value));
    return replace(meter, text, old, replacement, args.integer(2, 'count', -1));
  },
  format(text, { positional, named }, meter) {
    return formatWithPercent(meter, text, named.size > 0 ? new Map(named) : new Items('tuple', positional));
  },
  indent(text, args, meter) {
    const indent = indentOf(meter, args.get(0, 'width') ?? 4);
    const lines = splitLines(`${text}\n`).map((line, index) => {
      const isIndented = index === 0 ? args.flag(1, 'first') : line !== '' || args.flag(2, 'blank');
      return isIndented ? indent + line : line;
    });
    meter.makeList(lines.length);
    return meter.join(lines, '\n');
  },
  truncate(text, args) {
    const [chars, length, end] = [charsOf(text), args.integer(0, 'length', 255), args.optionalText(2, 'end') ?? '...'];
    if (chars.length <= length + args.integer(3, 'leeway', 5)) return text;
    const kept = sliceChars(chars, 0, length - charsOf(end).length);
    const lastSpace = args.flag(1, 'killwords') ? -1 : kept.lastIndexOf(' ');
    return (lastSpace < 0 ? kept : kept.slice(0, lastSpace)) + end;
  },
};

/** These take whatever a `for` can go through. */
const LIST_FILTERS: Record<string, ListFilter> = {
  list: (items) => [...items],
  join(items, args, meter) {
    const texts = items.map((item) => str(meter, attributeOf(meter, item, args.get(1, 'attribute'))));
    return meter.join(texts, str(meter, args.get(0, 'd')));
  },
  sum(items, args, meter) {
    const terms = items.map((item) => attributeOf(meter, item, args.get(0, 'attribute')));
    return terms.reduce((sum, term) => calculate(meter, '+', sum, term), args.get(1, 'start') ?? 0);
  },
  sort: (items, args, meter) => sorted(meter, items, sortKey(meter, args.from(1)), args.flag(0, 'reverse')),
  min: (items, args, meter) => sorted(meter, items, sortKey(meter, args), false).at(0),
  max: (items, args, meter) => sorted(meter, items, sortKey(meter, args), true).at(0),
  unique(items, args, meter) {
    const seen = new Set<string>();
    const keys = items.map(sortKey(meter, args)).map((key) => repr(meter, keyOf(key) ?? key));
    return generator(items.filter((_, index) => !seen.has(keys[index]) && seen.add(keys[index])));
  },
  batch(items, args) {
    if (args.get(1, 'fill_with') !== undefined) fail('batch with fill_with is not supported');
    const size = Math.max(1, args.integer(0, 'linecount'));
    return generator(
      Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size)),
    );
  },
};

const length: Filter = (value, _, meter) => {
  const text = textOf(value);
  if (text !== undefined) return charsOf(meter.read(text)).length;
  if (value === undefined) return 0;
  return value instanceof Map ? value.size : (listOf(value)?.length ?? fail(`${typeName(value)} has no length`));
};

const orDefault: Filter = (value, args) => {
  if (value !== undefined && (isTrue(value) || !args.flag(1, 'boolean'))) return value;
  return args.positional.length > 0 || args.named.has('default_value') ? args.get(0, 'default_value') : '';
};

const escape: Filter = (value, _, meter) => toMarkup(meter, value);

const OTHER_FILTERS: Record<string, Filter> = {
  length,
  count: length,
  default: orDefault,
  d: orDefault,
  escape,
  e: escape,
  safe: (value, _, meter) => new Markup(str(meter, value)),
  string: (value, _, meter) => (value instanceof Markup ? value : str(meter, value)),
  first: (value, _, meter) => (listOf(value) ?? meter.iterate(value)).at(0),
  last: (value, _, meter) => (listOf(value) ?? meter.iterate(value)).at(-1),
  reverse(value, _, meter) {
    if (textOf(value) !== undefined) return getSlice(meter, value, new Arguments([null, null, -1]));
    return generator(meter.iterate(value).toReversed());
  },
  items: (value, _, meter) => generator(value === undefined ? [] : pairsOf(meter, dictOf(value))),
  dictsort(value, args, meter) {
    const part = args.optionalText(1, 'by') === 'value' ? 1 : 0;
    const key = sortKey(meter, new Arguments([args.get(0, 'case_sensitive'), part]));
    return sorted(meter, pairsOf(meter, dictOf(value)), key, args.flag(2, 'reverse'));
  },
  map(value, args, meter) {
    const items = isTrue(value) ? meter.iterate(value) : [];
    if (args.positional.length > 0)
      return generator(items.map((item) => applyFilter(meter, args.text(0, 'a filter'), item, args.from(1))));
    const attributes = items.map((item) => attributeOf(meter, item, args.named.get('attribute')));
    return generator(attributes.map((attribute) => (attribute === undefined ? args.named.get('default') : attribute)));
  },
  select: (value, args, meter) => select(meter, value, null, args, true),
  reject: (value, args, meter) => select(meter, value, null, args, false),
  selectattr: (value, args, meter) => select(meter, value, args.positional[0], args.from(1), true),
  rejectattr: (value, args, meter) => select(meter, value, args.positional[0], args.from(1), false),
  abs: (value, _, meter) => calculate(meter, '*', value, compare(meter, value, 0) < 0 ? -1 : 1),
  int(value, args, meter) {
    if (args.integer(1, 'base', 10) !== 10) fail('int with a base is not supported');
    const number = toNumber(meter, value);
    return Number.isFinite(number) ? Math.trunc(number) + 0 : (args.get(0, 'default') ?? 0);
  },
  float(value, args, meter) {
    const number = toNumber(meter, value);
    return Number.isNaN(number) ? (args.get(0, 'default') ?? new Float(0)) : new Float(number);
  },
  round(value, args) {
    const number = numberOf(value) ?? fail(`round takes a number, not ${typeName(value)}`);
    const [places, method] = [args.integer(0, 'precision', 0), args.optionalText(1, 'method')];
    const scale = Number(`1e${places}`);
    if (method === 'ceil' || method === 'floor') return new Float(Math[method](number * scale) / scale);
    return value instanceof Float ? new Float(roundHalfEven(number, places)) : roundHalfEven(number, places);
  },
  /** The one that `transformers` defines, which escapes no HTML. */
  tojson(value, args, meter) {
    const width = args.get(1, 'indent') ?? undefined;
    const indent = width === undefined ? undefined : indentOf(meter, width);
    const separators = new Arguments(listOf(args.get(2, 'separators')) ?? [indent === undefined ? ', ' : ',', ': ']);
    return toJson(meter, value, {
      isAscii: args.flag(0, 'ensure_ascii'),
      sortsKeys: args.flag(3, 'sort_keys'),
      indent,
      afterItem: separators.text(0, 'a separator'),
      afterKey: separators.text(1, 'a separator'),
    });
  },
};

/** Jinja's `value | name(args)`. */
export function applyFilter(meter: Meter, name: string, value: Value, args: Arguments): Value {
  meter.spend(STEP * (1 + args.positional.length));
  if (Object.hasOwn(OTHER_FILTERS, name)) return OTHER_FILTERS[name](value, args, meter);
  if (Object.hasOwn(LIST_FILTERS, name)) return LIST_FILTERS[name](meter.iterate(value), args, meter);
  if (!Object.hasOwn(TEXT_FILTERS, name)) return fail(`there is no filter ${name}`);
  const result = TEXT_FILTERS[name](meter.read(str(meter, value)), readArguments(meter, args), meter);
  return value instanceof Markup && typeof result === 'string' && name !== 'replace' ? new Markup(result) : result;
}

function generator(items: readonly Value[]): Items {
  return new Items('generator', items);
}

function dictOf(value: Value): Dict {
  return value instanceof Map ? value : fail(`${typeName(value)} has no keys and values`);
}

/** A text, or a number of spaces. */
function indentOf(meter: Meter, width: Value): string {
  return textOf(width) ?? str(meter, calculate(meter, '*', ' ', width));
}

/** NaN if it is no number, nor the text of one. */
function toNumber(meter: Meter, value: Value): number {
  if (value === undefined) fail('an undefined value is no number');
  const text = strip(meter.read(textOf(value) ?? ''), 'both');
  return numberOf(value) ?? (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : NaN);
}

/** What lies at a path such as `function.name`, or the item itself if there is no path. */
function attributeOf(meter: Meter, item: Value, path: Value): Value {
  if (path === undefined || path === null) return item;
  const keys = meter.read(str(meter, path)).split('.');
  return keys.reduce((owner, key) => getItem(meter, owner, /^\d+$/.test(key) ? Number(key) : key), item);
}

/** From the arguments `case_sensitive` and `attribute`. */
function sortKey(meter: Meter, args: Arguments): (item: Value) => Value {
  return (item) => {
    const key = attributeOf(meter, item, args.get(1, 'attribute'));
    return typeof key === 'string' && !args.flag(0, 'case_sensitive') ? meter.read(key).toLowerCase() : key;
  };
}

function sorted(meter: Meter, items: readonly Value[], key: (item: Value) => Value, isReversed: boolean): Value[] {
  const keyed = items.map((item) => ({ item, key: key(item) }));
  keyed.sort((a, b) => (isReversed ? compare(meter, b.key, a.key) : compare(meter, a.key, b.key)));
  return keyed.map(({ item }) => item);
}

/** @param test - A test's name and its argument, or nothing, which asks whether an item is true. */
function select(meter: Meter, value: Value, path: Value, test: Arguments, wanted: boolean): Items {
  const items = isTrue(value) ? meter.iterate(value) : [];
  const name = test.optionalText(0, 'a test');
  const passes = (each: Value): boolean =>
    name === undefined ? isTrue(each) : passesTest(meter, name, each, test.positional[1]);
  return generator(items.filter((item) => passes(attributeOf(meter, item, path)) === wanted));
}
