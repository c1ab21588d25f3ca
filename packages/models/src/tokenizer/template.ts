import { Environment, Interpreter, Template } from '@huggingface/jinja';
import { TokenstepError } from '@tokenstep/core';

/** The most items that a template's `range` gives, as in Jinja's sandbox. */
const MAX_RANGE = 100_000;

/** A chat template, parsed when it is first used, so that a model with a broken one still loads. */
export class ChatTemplate {
  private template?: Template;

  constructor(private readonly source: string) {}

  /** The library's own `render` would read the clock and the locale, so the globals are ours. */
  render(variables: Readonly<Record<string, unknown>>, date: Date): string {
    const globals = {
      ...{ true: true, false: false, none: null, True: true, False: false, None: null },
      range,
      strftime_now: (format: string) => strftime(date, format),
      raise_exception(message: string): never {
        throw new Error(message);
      },
    };
    try {
      // Jinja reads every kind of line ending as \n.
      this.template ??= new Template(this.source.replace(/\r\n?/g, '\n'));
      const environment = new Environment();
      for (const [name, value] of Object.entries({ ...variables, ...globals })) environment.set(name, value);
      return new Interpreter(environment).run(this.template.parsed).value as string;
    } catch (error) {
      throw new TokenstepError(
        'CHAT_TEMPLATE',
        `The chat template failed (${(error as Error).message}): change the messages, or load with another chatTemplate.`,
        { cause: error },
      );
    }
  }
}

function range(first: number, second?: number, step = 1): number[] {
  const [start, stop] = second === undefined ? [0, first] : [first, second];
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (!(length <= MAX_RANGE)) throw new Error(`a range has more than ${MAX_RANGE} items`);
  return Array.from({ length }, (_, index) => start + index * step);
}

function strftime(date: Date, format: string): string {
  const iso = date.toISOString();
  const named = (options: Intl.DateTimeFormatOptions): string =>
    date.toLocaleString('en-US', { ...options, timeZone: 'UTC' });
  const fields: Partial<Record<string, () => string>> = {
    Y: () => iso.slice(0, 4),
    y: () => iso.slice(2, 4),
    m: () => iso.slice(5, 7),
    d: () => iso.slice(8, 10),
    H: () => iso.slice(11, 13),
    M: () => iso.slice(14, 16),
    S: () => iso.slice(17, 19),
    b: () => named({ month: 'short' }),
    B: () => named({ month: 'long' }),
    a: () => named({ weekday: 'short' }),
    A: () => named({ weekday: 'long' }),
    '%': () => '%',
  };
  return format.replace(/%(.)/g, (whole, field: string) => fields[field]?.() ?? whole);
}
