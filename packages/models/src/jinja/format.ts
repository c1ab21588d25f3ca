// Python's two ways to put values into a text: `'%s' % value` and `'{}'.format(value)`.
import { charsOf, sliceChars } from './characters';
import type { Meter } from './meter';
import { repr, str, withPythonExponent } from './print';
import { fail, Float, Items, numberOf, typeName, type Arguments, type Value } from './values';

/** How one value is written. */
interface Spec {
  readonly type: string;
  readonly precision?: number;
  readonly showsPlus: boolean;
  readonly groupsThousands?: boolean;
  readonly width: number;
  readonly fill: string;
  /** `=` puts the fill between a sign and the digits. Default: numbers to the right, and texts to the left. */
  readonly align?: string;
}

const PERCENT_FIELD = /%(?:\(([^()]*)\))?([-+0]{0,3})(\d{0,9})(?:\.(\d{1,9}))?([^]?)/g;
const BRACE_FIELD = /\{\{|\}\}|\{(\w*)(?:!([rs]))?(?::([^{}]*))?\}|[{}]/g;
const BRACE_SPEC = /^(?:([^])?([<>^=]))?(\+?)(0?)(\d*)(,?)(?:\.(\d+))?([a-zX]?)$/u;

/** A match of a pattern with optional groups. */
type Groups = [whole: string, ...groups: (string | undefined)[]];

export function formatWithPercent(meter: Meter, template: string, given: Value): string {
  const values = given instanceof Items && given.kind === 'tuple' ? given.items : [given];
  let used = 0;
  const text = meter
    .read(template)
    .replace(PERCENT_FIELD, (...[, name, flags = '', width, precision, type = '']: Groups) => {
      if (type === '%') return '%';
      let value: Value;
      if (name !== undefined)
        value = given instanceof Map && given.has(name) ? given.get(name) : fail(`the format lacks ${name}`);
      else value = used < values.length ? values[used++] : fail('the format has too few arguments');
      const isPaddedWithZeros = flags.includes('0') && !flags.includes('-') && !'sr'.includes(type);
      const align = flags.includes('-') ? '<' : '>';
      return formatValue(meter, value, {
        type: type || fail('a format ends in %'),
        precision: precision === undefined ? undefined : Number(precision),
        showsPlus: flags.includes('+'),
        width: Number(width),
        ...(isPaddedWithZeros ? { fill: '0', align: '=' } : { fill: ' ', align }),
      });
    });
  return used < values.length && !(given instanceof Map) ? fail('the format has too many arguments') : text;
}

export function formatWithBraces(meter: Meter, template: string, { positional, named }: Arguments): string {
  let used = 0;
  return meter.read(template).replace(BRACE_FIELD, (...[whole, name, conversion, spec = '']: Groups) => {
    if (whole === '{{' || whole === '}}') return whole[0];
    if (name === undefined) return fail(`a format has a stray ${whole}`);
    const index = name === '' ? used++ : Number(name);
    if (!(index < positional.length) && !named.has(name)) return fail(`the format lacks ${name || 'an argument'}`);
    let value = index < positional.length ? positional[index] : named.get(name);
    if (conversion) value = conversion === 'r' ? repr(meter, value) : str(meter, value);
    const groups = BRACE_SPEC.exec(spec) ?? fail(`the format ${spec} is not supported`);
    const [, fill, align, plus, zero, width, comma, precision, type = ''] = groups as unknown as Groups;
    return formatValue(meter, value, {
      type,
      precision: precision === undefined ? undefined : Number(precision),
      showsPlus: plus === '+',
      groupsThousands: comma === ',',
      width: Number(width),
      fill: fill ?? (zero ? '0' : ' '),
      align: align ?? (zero ? '=' : undefined),
    });
  });
}

function formatValue(meter: Meter, value: Value, spec: Spec): string {
  const { type, precision, width, fill } = spec;
  const isNumber = type === '' ? typeof value === 'number' || value instanceof Float : !'sr'.includes(type);
  let text = isNumber ? numberText(meter, value, spec) : (type === 'r' ? repr : str)(meter, value);
  if (!isNumber && precision !== undefined) text = sliceChars(charsOf(text), 0, precision);
  meter.makeText(Math.max(width, text.length));
  return pad(text, width, fill, spec.align ?? (isNumber ? '>' : '<'));
}

export function pad(text: string, width: number, fill: string, align: string): string {
  const missing = Math.max(0, width - charsOf(text).length);
  if (align === '=') return text.replace(/^[+-]?/, (sign) => sign + fill.repeat(missing));
  const before = { '<': 0, '^': missing >> 1 }[align] ?? missing;
  return fill.repeat(before) + text + fill.repeat(missing - before);
}

function numberText(meter: Meter, value: Value, { type, precision, showsPlus, groupsThousands }: Spec): string {
  const number = numberOf(value) ?? fail(`the format ${type} needs a number, not ${typeName(value)}`);
  let text: string;
  if (type === 'd' || type === 'i') text = str(meter, Math.trunc(number));
  else if (type === 'f') text = roundHalfEven(number, precision ?? 6).toFixed(precision ?? 6);
  else if (type === 'e') text = withPythonExponent(number.toExponential(precision ?? 6));
  else if (type === 'x') text = Math.trunc(number).toString(16);
  else if (type === 'X') text = Math.trunc(number).toString(16).toUpperCase();
  else if (type === '' && precision === undefined) text = str(meter, value);
  else return fail(`the format ${precision === undefined ? '' : `.${precision}`}${type} is not supported`);
  if (groupsThousands) text = text.replace(/\d+/, (digits) => BigInt(digits).toLocaleString('en-US'));
  return showsPlus && number >= 0 ? `+${text}` : text;
}

/** Python's `round`. `toFixed` is exact too, but takes a tie away from zero. */
export function roundHalfEven(value: number, places: number): number {
  if (places < 0) return Number(`${roundHalfEven(value / Number(`1e${-places}`), 0)}e${-places}`);
  if (places > 30 || !(Math.abs(value) < 1e21)) return value;
  const digits = value.toFixed(100);
  const cut = digits.indexOf('.') + 1 + places;
  const kept = digits.slice(0, cut);
  const isTieAfterEven = /^50*$/.test(digits.slice(cut)) && /[02468]\.?$/.test(kept);
  return Number(isTieAfterEven ? kept : value.toFixed(places));
}
