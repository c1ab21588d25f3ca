import { MARKS } from '../tokenizer/placeholders';
import type { Meter } from './meter';
import { compare } from './compare';
import { fail, Float, Items, listOf, Markup, Namespace, textOf, typeName, type Value } from './values';

/** What Python's `repr` escapes. The marks of hidden text must come through, to be replaced afterwards. */
const UNPRINTABLE = new RegExp(String.raw`(?![ ${MARKS}])[\\'\p{C}\p{Z}]`, 'gu');
const NOT_ASCII = new RegExp(String.raw`[^ -~${MARKS}]`, 'g');
const SHORT_ESCAPES: Partial<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t', '\\': '\\\\' };

/** Python's `str`. */
export function str(meter: Meter, value: Value): string {
  return value === undefined ? '' : (textOf(value) ?? repr(meter, value));
}

/** Python's `repr`. */
export function repr(meter: Meter, value: Value): string {
  meter.enter();
  return meter.leave(spell(meter, value));
}

function spell(meter: Meter, value: Value): string {
  const list = (items: readonly Value[]): string =>
    meter.join(
      items.map((item) => repr(meter, item)),
      ', ',
    );
  if (value === undefined) return 'Undefined';
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'number') return String(BigInt(value));
  if (typeof value === 'string') return quote(meter.read(value));
  if (typeof value === 'function') return '<function>';
  if (value instanceof Float) return floatText(value.value);
  if (value instanceof Markup) return `Markup(${repr(meter, value.text)})`;
  if (value instanceof Namespace) return `<Namespace ${repr(meter, new Map(value.attributes))}>`;
  if (Array.isArray(value)) return `[${list(value)}]`;
  if (value instanceof Items) {
    const { kind, items } = value;
    return kind === 'tuple' ? `(${list(items)}${items.length === 1 ? ',' : ''})` : `${kind}([${list(items)}])`;
  }
  const entries = Array.from(value, ([key, item]) => `${repr(meter, key)}: ${repr(meter, item)}`);
  return `{${meter.join(entries, ', ')}}`;
}

function quote(text: string): string {
  const mark = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(UNPRINTABLE, (char) => {
    if (char === "'") return mark === "'" ? "\\'" : char;
    const code = char.codePointAt(0) as number;
    if (code > 0xffff) return `\\U${hex(code, 8)}`;
    return SHORT_ESCAPES[char] ?? (code > 0xff ? `\\u${hex(code, 4)}` : `\\x${hex(code, 2)}`);
  });
  return mark + escaped + mark;
}

function hex(code: number, digits: number): string {
  return code.toString(16).padStart(digits, '0');
}

function floatText(value: number): string {
  if (Number.isNaN(value)) return 'nan';
  if (!Number.isFinite(value)) return value > 0 ? 'inf' : '-inf';
  if (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e16))
    return withPythonExponent(value.toExponential());
  if (Object.is(value, -0)) return '-0.0';
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** Python writes at least two digits of an exponent. */
export function withPythonExponent(text: string): string {
  return text.replace(/e([+-])(\d)$/, 'e$10$2');
}

export interface JsonStyle {
  readonly isAscii: boolean;
  readonly sortsKeys: boolean;
  /** Undefined for one line. */
  readonly indent?: string;
  readonly afterItem: string;
  readonly afterKey: string;
}

/**
 * Python's `json.dumps`. That refuses an undefined value and a generator, which published templates do give it, as for a
 * tool with no description. Here they are `null` and an array.
 */
export function toJson(meter: Meter, root: Value, style: JsonStyle): string {
  const { isAscii, sortsKeys, indent, afterItem, afterKey } = style;

  function string(text: string): string {
    const json = JSON.stringify(meter.read(text));
    return isAscii ? json.replace(NOT_ASCII, (char) => `\\u${hex(char.charCodeAt(0), 4)}`) : json;
  }

  function enclose(brackets: string, parts: readonly string[], level: number): string {
    if (parts.length === 0) return brackets;
    meter.makeText((indent?.length ?? 0) * (level + 1));
    const [inner, outer] = [level + 1, level].map((count) => (indent === undefined ? '' : `\n${indent.repeat(count)}`));
    return brackets[0] + inner + meter.join(parts, afterItem + inner) + outer + brackets[1];
  }

  function write(value: Value, level: number): string {
    meter.enter();
    return meter.leave(spellJson(value, level));
  }

  function spellJson(value: Value, level: number): string {
    const text = textOf(value);
    if (text !== undefined) return string(text);
    if (value === undefined || value === null || typeof value === 'boolean') return String(value ?? null);
    if (value instanceof Float && !Number.isFinite(value.value)) return String(value.value);
    if (typeof value === 'number' || value instanceof Float) return repr(meter, value);
    if (value instanceof Map) {
      const keys = sortsKeys ? [...value.keys()].sort((a, b) => compare(meter, a, b)) : [...value.keys()];
      const members = keys.map((key) => string(String(key)) + afterKey + write(value.get(key), level + 1));
      return enclose('{}', members, level);
    }
    const items = listOf(value) ?? fail(`${typeName(value)} has no form in JSON`);
    return enclose(
      '[]',
      items.map((item) => write(item, level + 1)),
      level,
    );
  }

  return write(root, 0);
}
