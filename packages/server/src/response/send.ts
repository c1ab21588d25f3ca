import type { StreamChunk } from '@tokenstep/core';
import { ApiError, clientLeft, toApiError } from '../api-error';
import type { Job, NamesModel } from '../generation/job';
import type { Responder, ServerEvent } from '../generation/task';
import { jsonParts } from './json-parts';

const JSON_HEADERS = { 'content-type': 'application/json' };
const EVENT_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // Neither compression nor nginx may hold events back.
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};
const END_OF_EVENT = '\n\n';

/** The parts of a body. The last is returned. */
type Parts = AsyncGenerator<string, string>;

const encoder = new TextEncoder();

/** Sends a whole answer, and then ends the job. */
export async function sendJson(job: Job<NamesModel>, answer: object): Promise<Response> {
  return new Response(await pacedBody(job, jsonParts(answer)), { headers: JSON_HEADERS });
}

/** Sends server-sent events, and then ends the job. */
export async function sendEvents(
  job: Job,
  responder: Responder,
  chunks: AsyncIterable<StreamChunk>,
): Promise<Response> {
  return new Response(await pacedBody(job, eventParts(responder, chunks), responder), { headers: EVENT_HEADERS });
}

async function* eventParts(responder: Responder, chunks: AsyncIterable<StreamChunk>): Parts {
  for await (const event of responder.events(chunks)) yield (yield* jsonParts(event, openingOf(event))) + END_OF_EVENT;
  return responder.trailer;
}

function openingOf({ type }: ServerEvent): string {
  return type === undefined ? 'data: ' : `event: ${type}\ndata: `;
}

/**
 * A body whose parts are each computed when the one before has been read, so nothing is buffered here. The first is
 * awaited before the response begins: what fails until then still gets its own status. A later failure is the last
 * event, or cuts the connection if it comes in the middle of some JSON.
 */
async function pacedBody(
  job: Job<NamesModel>,
  parts: Parts,
  responder?: Responder,
): Promise<ReadableStream<Uint8Array> | string> {
  const { signal, service } = job;
  const { maxStallMs } = service.limits;
  let first: IteratorResult<string, string> | undefined = await parts.next();
  if (first.done) {
    job.end();
    return first.value;
  }
  let stall: NodeJS.Timeout | undefined;
  let isOpen = true;
  let isBetweenEvents = first.value.endsWith(END_OF_EVENT);

  function awaitReader(): void {
    const message = `The stream was not read for ${maxStallMs} ms: read it as it comes, or resume it.`;
    stall = setTimeout(() => job.abort(new ApiError(408, 'stream_stalled', message)), maxStallMs).unref();
  }

  // A generation that is paused has no step to fail, so it must be told to finish.
  async function finish(): Promise<void> {
    clearTimeout(stall);
    await parts.return('').catch(service.report);
    job.end();
  }

  async function nextPart(): Promise<IteratorResult<string, string>> {
    try {
      const part = first ?? (await parts.next());
      first = undefined;
      signal.throwIfAborted();
      return part;
    } catch (error) {
      await finish();
      const failure = toApiError(error, service.report);
      if (!responder || !isBetweenEvents) throw failure;
      const event = responder.failure(failure);
      return { done: true, value: openingOf(event) + JSON.stringify(event) + END_OF_EVENT };
    }
  }

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    clearTimeout(stall);
    const { done, value } = await nextPart();
    if (done) job.end();
    if (!isOpen) return;
    isBetweenEvents = value.endsWith(END_OF_EVENT);
    if (value !== '') controller.enqueue(encoder.encode(value));
    if (done) controller.close();
    else awaitReader();
  }

  function cancel(): void {
    isOpen = false;
    job.abort(clientLeft());
  }

  awaitReader();
  if (signal.aborted) void finish();
  else signal.addEventListener('abort', () => void finish());
  return new ReadableStream({ pull, cancel }, { highWaterMark: 0 });
}
