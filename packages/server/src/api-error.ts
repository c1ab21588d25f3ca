import { TokenstepError, type ErrorCode } from '@tokenstep/core';

/** A failure as the client hears of it. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    readonly param: string | null = null,
  ) {
    super(message);
  }

  get openAiBody(): { error: object } {
    const { status, message, param, code } = this;
    const type = status >= 500 ? 'server_error' : status === 429 ? 'rate_limit_error' : 'invalid_request_error';
    return { error: { message, type, param, code } };
  }

  /** Anthropic's shape has no code, and its clients look for these words to know that they must shorten a chat. */
  get anthropicBody(): { type: 'error'; error: object } {
    const { status, code, message } = this;
    const type = ANTHROPIC_TYPES[status] ?? (status >= 500 ? 'api_error' : 'invalid_request_error');
    const opening = code === 'context_length_exceeded' ? 'The prompt is too long: ' : '';
    // Anthropic's tool runner first asks the server to keep a thread. Given this code, it goes on without one.
    const details = this.param === 'thread' ? { error_code: 'thread_unsupported_request' } : undefined;
    return { type: 'error', error: { type, message: opening + message, details } };
  }

  /** It has Anthropic's shape if the request was for one of Anthropic's routes, and otherwise OpenAI's. */
  toResponse({ url }: Request, headers: Record<string, string> = {}): Response {
    const isAnthropic = /\/v1\/messages(\/|$)/.test(new URL(url).pathname);
    const body = isAnthropic ? this.anthropicBody : this.openAiBody;
    return Response.json(body, { status: this.status, headers: { ...HEADERS[this.status], ...headers } });
  }
}

const ANTHROPIC_TYPES: Partial<Record<number, string>> = {
  401: 'authentication_error',
  403: 'permission_error',
  404: 'not_found_error',
  408: 'timeout_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  503: 'overloaded_error',
};

const HEADERS: Partial<Record<number, Record<string, string>>> = {
  401: { 'www-authenticate': 'Bearer' },
  429: { 'retry-after': '1' },
  503: { 'retry-after': '1' },
};

/** A 400 whose message begins with the parameter's name. */
export function invalidValue(param: string, problem: string, code = 'invalid_value'): ApiError {
  return new ApiError(400, code, `${param} ${problem}.`, param);
}

/** The 400 for a route that the request's model cannot serve. */
export function wrongKindOfModel(problem: string): ApiError {
  return invalidValue('model', `names a model that ${problem}: choose another`, 'model_not_supported');
}

/** The errors that a request can cause. Any other is the server's fault. */
const STATUSES: Partial<Record<ErrorCode, number>> = {
  INVALID_ARGUMENT: 400,
  EMPTY_INPUT: 400,
  INVALID_TOKEN: 400,
  CHAT_TEMPLATE: 400,
  INVALID_GRAMMAR: 400,
  UNSUPPORTED_SCHEMA: 400,
  BUSY: 429,
};

/** Failures of the server that a later try may not meet, and what the client is told of them. */
const PASSING_FAILURES: Partial<Record<ErrorCode, string>> = {
  OUT_OF_MEMORY: 'The server lacks the memory for this: ask for fewer tokens, or try later.',
  BACKEND_UNAVAILABLE: 'The server cannot reach a device that the model runs on: try later.',
};

/** What the server did wrong goes to `report`, and not to the client: it may hold paths, or what a hook knows. */
export function toApiError(error: unknown, report: (error: unknown) => void): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof TokenstepError) {
    const status = STATUSES[error.code];
    if (status) return new ApiError(status, error.code.toLowerCase(), error.message);
  }
  report(error);
  if (error instanceof TokenstepError) {
    const message = PASSING_FAILURES[error.code];
    if (message) return new ApiError(503, error.code.toLowerCase(), message);
  }
  return new ApiError(500, 'internal_error', 'The server failed while it answered: try again, or see its log.');
}

/** Nobody reads it, but it is counted, under the status that nginx uses. */
export function clientLeft(): ApiError {
  return new ApiError(499, 'client_closed_request', 'The client left before the answer was finished.');
}
