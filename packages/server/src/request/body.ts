import { isRecord, isSliceOver, nextTurn } from '@tokenstep/core/authoring';
import type * as z from 'zod';
import { ApiError, invalidValue } from '../api-error';
import type { Service } from '../generation/job';

/**
 * Reads a request's JSON, and never more of it than the limit. A parameter that is null counts as left out, and `model`
 * may be left out if the server has only one.
 */
export async function readBody<Body>(
  { limits, roster }: Service,
  request: Request,
  schema: z.ZodType<Body>,
): Promise<Body> {
  // A web page can send any other type to any address without asking first.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? '')) {
    throw new ApiError(415, 'unsupported_media_type', 'The body must be sent with Content-Type: application/json.');
  }
  const bytes = await readBytes(request, limits.maxBodyBytes);
  const json = await inOwnSlice(() => parseObject(bytes));
  const given = Object.fromEntries(Object.entries(json).filter(([, value]) => value !== null));
  if (roster.names.length === 1) given.model ??= roster.names[0];
  const parsed = await inOwnSlice(() => schema.safeParse(given, { reportInput: true }));
  if (parsed.success) return parsed.data;
  throw explain(parsed.error.issues[0]);
}

/** Work that cannot be cut. If it used up this turn of the event loop, what follows it waits for the next. */
async function inOwnSlice<Result>(work: () => Result): Promise<Result> {
  while (isSliceOver()) await nextTurn();
  const result = work();
  if (isSliceOver()) await nextTurn();
  return result;
}

async function readBytes({ body, headers }: Request, maxBytes: number): Promise<Buffer> {
  const checkSize = (size: number): void => {
    if (size > maxBytes) throw new ApiError(413, 'request_too_large', `The body may have at most ${maxBytes} bytes.`);
  };
  checkSize(Number(headers.get('content-length')));
  const parts: Uint8Array[] = [];
  let size = 0;
  // Cancelling would close the connection that the refusal has to go through.
  const incoming = (body as ReadableStream<Uint8Array> | null)?.values({ preventCancel: true }) ?? [];
  try {
    for await (const part of incoming) {
      checkSize((size += part.length));
      parts.push(part);
    }
  } catch (error) {
    throw error instanceof ApiError
      ? error
      : new ApiError(400, 'incomplete_body', 'The body broke off: send it again.');
  }
  return Buffer.concat(parts);
}

function parseObject(bytes: Uint8Array): Record<string, unknown> {
  let json: unknown;
  try {
    json = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw new ApiError(400, 'invalid_json', `The body is not JSON in UTF-8: ${(error as Error).message}.`);
  }
  if (isRecord(json)) return json;
  throw new ApiError(400, 'invalid_json', 'The body must be a JSON object.');
}

function explain(issue: z.core.$ZodIssue): ApiError {
  const path = issue.code === 'unrecognized_keys' ? [...issue.path, issue.keys[0]] : issue.path;
  const steps = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key).slice(0, 100)}`));
  const param = steps.join('').slice(1);
  if (issue.code === 'unrecognized_keys') {
    return invalidValue(param, 'is not supported: leave it out', 'unsupported_parameter');
  }
  if (issue.code === 'custom' && issue.params?.isUnsupported === true) {
    return invalidValue(param, `is not supported: ${issue.message}`, 'unsupported_parameter');
  }
  if (issue.input === undefined) return invalidValue(param, 'is required', 'missing_required_parameter');
  return invalidValue(param, `is not valid: ${issue.message.replace(/^Invalid \w+: /, '')}`);
}
