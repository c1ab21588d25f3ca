import { Environment, Template } from '@huggingface/jinja';
import { TokenstepError } from '@tokenstep/core';
import { clipped } from '../errors';
import { LIMITS } from '../limits';
import { MeteredInterpreter } from './metered-interpreter';

const MONTHS = 'January February March April May June July August September October November December'.split(' ');
const DAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');

/** A chat template, parsed when it is first used, so that a model with a broken one still loads. */
export class ChatTemplate {
  private template?: Template;

  constructor(private readonly source: string) {}

  /** The library's own `render` would read the clock and the locale, so the globals are ours. */
  render(variables: Readonly<Record<string, unknown>>, date: Date): string {
    const globals = {
      true: true,
      false: false,
      none: null,
      True: true,
      False: false,
      None: null,
      range,
      strftime_now: (format: string) => strftime(date, format),
      raise_exception(message: unknown): never {
        throw new Error(typeof message === 'string' ? message : 'it raised an exception');
      },
    };
    try {
      this.template ??= parse(this.source);
      const environment = new Environment();
      for (const [name, value] of Object.entries({ ...variables, ...globals })) environment.set(name, value);
      return new MeteredInterpreter(environment).run(this.template.parsed).value as string;
    } catch (error) {
      throw new TokenstepError(
        'CHAT_TEMPLATE',
        `The chat template failed (${clipped((error as Error).message)}): change the messages, or load with another chatTemplate.`,
        { cause: error },
      );
    }
  }
}

/** Jinja reads every kind of line ending as \n. A byte-order mark is left by `readFile(path, 'utf8')`. */
function parse(source: string): Template {
  if (source.length > LIMITS.templateLength) throw new Error(`it is longer than ${LIMITS.templateLength} characters`);
  if (source.includes('\0')) throw new Error('it has NUL characters, as UTF-16 has when it is read as UTF-8');
  return new Template(source.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n'));
}

function range(first: number, second?: number, step = 1): number[] {
  const [start, stop] = second === undefined ? [0, first] : [first, second];
  if (![start, stop, step].every(Number.isFinite)) throw new Error('a range takes numbers');
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (!(length <= LIMITS.templateRange)) throw new Error(`a range has more than ${LIMITS.templateRange} items`);
  return Array.from({ length }, (_, index) => start + index * step);
}

function strftime(date: Date, format: string): string {
  const [Y, m, d, H, M, S] = date.toISOString().split(/\D/);
  const [B, A] = [MONTHS[date.getUTCMonth()], DAYS[date.getUTCDay()]];
  const short = { y: Y.slice(2), b: B.slice(0, 3), a: A.slice(0, 3) };
  const fields: Partial<Record<string, string>> = { Y, m, d, H, M, S, B, A, ...short, '%': '%' };
  return format.replace(/%(.)/g, (whole, field: string) => fields[field] ?? whole);
}
