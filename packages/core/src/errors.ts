/** Why a call failed. A code keeps its meaning in every release; the wording of a message may change. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'EMPTY_INPUT'
  | 'INVALID_TOKEN'
  | 'CONTEXT_OVERFLOW'
  | 'UNCOMMITTED_STEP'
  | 'STEP_IN_PROGRESS'
  | 'ROW_NOT_COMPUTED'
  | 'DISPOSED'
  | 'BUSY'
  | 'SESSION_BUSY'
  | 'INVALID_SESSION'
  | 'MODEL_MISMATCH'
  | 'INVALID_LOGITS'
  | 'CHAT_TEMPLATE'
  | 'INVALID_GRAMMAR'
  | 'UNSUPPORTED_SCHEMA'
  | 'INVALID_OUTPUT'
  | 'MODEL_NOT_FOUND'
  | 'INVALID_MODEL'
  | 'UNSUPPORTED_MODEL'
  | 'ACCESS_DENIED'
  | 'DOWNLOAD_FAILED'
  | 'OUT_OF_MEMORY'
  | 'BACKEND_UNAVAILABLE'
  | 'BACKEND_FAILED'
  | 'BACKEND_MISMATCH';

const marker = Symbol.for('tokenstep.error');

/** Every error that tokenstep raises. Its message is one line that gives the cause and the remedy. */
export class TokenstepError extends Error {
  /** Always `'TokenstepError'`. */
  override readonly name = 'TokenstepError';
  /** What went wrong, for a program to act on. */
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(oneLine(message), options);
    this.code = code;
    Object.defineProperty(this, marker, { value: true });
  }

  /** Makes `instanceof` hold across copies of this package, such as its ESM and CommonJS builds. */
  static override [Symbol.hasInstance](value: unknown): value is TokenstepError {
    return typeof value === 'object' && value !== null && marker in value;
  }
}

/** An `INVALID_ARGUMENT` error that names the argument, what it must be and what it was. */
export function invalidArgument(name: string, expected: string, given: unknown): TokenstepError {
  return new TokenstepError('INVALID_ARGUMENT', `${name} must be ${expected}, but it is ${describe(given)}.`);
}

/** Throws `INVALID_ARGUMENT` unless `value` is an integer from `min` to `max`. */
export function checkInteger(name: string, value: number, min: number, max = Infinity): void {
  if (Number.isInteger(value) && value >= min && value <= max) return;
  throw invalidArgument(name, `an integer${describeRange(min, max)}`, value);
}

/** Throws `INVALID_ARGUMENT` unless `value` is a finite number from `min` to `max`. */
export function checkNumber(name: string, value: number, min = -Infinity, max = Infinity): void {
  if (Number.isFinite(value) && value >= min && value <= max) return;
  throw invalidArgument(name, `a finite number${describeRange(min, max)}`, value);
}

/** Throws `INVALID_ARGUMENT` unless `value` is one of `choices`. */
export function checkChoice<T>(name: string, value: unknown, choices: readonly T[]): asserts value is T {
  if (!choices.includes(value as T)) throw invalidArgument(name, `one of ${choices.map(describe).join(', ')}`, value);
}

/** A message may quote a file or a request, whose line breaks and terminal escapes must not reach a log. */
function oneLine(message: string): string {
  return message.replace(/[\s\p{Cc}]+/gu, (run) => (/[\p{Cc}\u2028\u2029]/u.test(run) ? ' ' : run));
}

function describeRange(min: number, max: number): string {
  if (max < Infinity) return ` from ${min} to ${max}`;
  return min > -Infinity ? ` of ${min} or more` : '';
}

function describe(value: unknown): string {
  if (typeof value === 'string') return `'${value.length > 60 ? `${value.slice(0, 60)}...` : value}'`;
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'an array' : 'an object';
  return String(value);
}
