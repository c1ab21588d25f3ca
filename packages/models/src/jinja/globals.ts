import { LIMITS } from '../limits';
import { toDict } from './interpreter';
import { pairsOf } from './members';
import type { Meter } from './meter';
import { str } from './print';
import { fail, Items, Namespace, type Arguments, type Callable, type Dict } from './values';

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const DAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');

/** The functions that Jinja and `transformers` give a template. None reads the clock or the locale. */
export function globalFunctions(meter: Meter, date: Date): Record<string, Callable> {
  return {
    range: (args) => range(meter, args),
    dict: (args) => dictOf(meter, args),
    namespace: (args) =>
      new Namespace(new Map(Array.from(dictOf(meter, args), ([key, value]) => [String(key), value]))),
    strftime_now: (args) => strftime(date, meter.read(args.text(0, 'format'))),
    raise_exception: (args) => fail(str(meter, args.get(0, 'message')) || 'it raised an exception'),
  };
}

function range(meter: Meter, args: Arguments): Items {
  const hasStart = args.positional.length > 1;
  const start = hasStart ? args.integer(0, "a range's start") : 0;
  const stop = args.integer(hasStart ? 1 : 0, "a range's end");
  const step = args.integer(2, "a range's step", 1);
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (!(length <= LIMITS.templateRange)) fail(`a range has more than ${LIMITS.templateRange} items`);
  meter.makeList(length);
  return new Items(
    'range',
    Array.from({ length }, (_, index) => start + index * step),
  );
}

/** Python's `dict`: a copy of a dict or of some pairs, and then the named arguments. */
function dictOf(meter: Meter, { positional: [first], named }: Arguments): Dict {
  const pairs = first instanceof Map ? pairsOf(meter, first) : meter.iterate(first);
  return toDict(meter, [...pairs.map((pair) => meter.iterate(pair)), ...named]);
}

function strftime(date: Date, format: string): string {
  const [Y, m, d, H, M, S] = date.toISOString().split(/\D/);
  const [B, A] = [MONTHS[date.getUTCMonth()], DAYS[date.getUTCDay()]];
  const short = { y: Y.slice(2), b: B.slice(0, 3), a: A.slice(0, 3), e: d.replace(/^0/, ' ') };
  const clock = { I: String(Number(H) % 12 || 12).padStart(2, '0'), p: Number(H) < 12 ? 'AM' : 'PM' };
  const whole = { F: `${Y}-${m}-${d}`, T: `${H}:${M}:${S}`, z: '', Z: '', '%': '%' };
  const fields: Partial<Record<string, string>> = { Y, m, d, H, M, S, B, A, ...short, ...clock, ...whole };
  return format.replace(/%(-?)(.)/g, (directive, isUnpadded: string, field: string) => {
    const text = fields[field];
    return (isUnpadded ? text?.replace(/^[0 ]/, '') : text) ?? directive;
  });
}
