import { ApiError, clientLeft, toApiError } from '../api-error';
import type { Job } from '../generation/job';

const HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // Neither compression nor nginx may hold events back.
  'cache-control': 'no-cache, no-transform',
  'x-accel-buffering': 'no',
};

const encoder = new TextEncoder();

/**
 * Server-sent events, each computed when the one before has been read, so nothing is buffered here. The first is awaited
 * before the response begins: what fails until then still gets its own status.
 */
export async function eventStream(job: Job, events: AsyncGenerator<object, void>): Promise<Response> {
  const { signal, service } = job;
  const { maxStallMs } = service.limits;
  let first: IteratorResult<object, void> | undefined = await events.next();
  let stall: NodeJS.Timeout | undefined;
  let isOpen = true;

  const awaitReader = (): void => {
    const message = `The stream was not read for ${maxStallMs} ms: read it as it comes, or resume it.`;
    stall = setTimeout(() => job.abort(new ApiError(408, 'stream_stalled', message)), maxStallMs).unref();
  };
  // A generation that is paused has no step to fail, so it must be told to finish.
  const stop = (): void => {
    clearTimeout(stall);
    events.return().catch(service.report);
  };

  async function nextData(): Promise<{ data: string; isLast: boolean }> {
    try {
      const { done, value } = first ?? (await events.next());
      first = undefined;
      signal.throwIfAborted();
      return { data: done ? '[DONE]' : JSON.stringify(value), isLast: Boolean(done) };
    } catch (error) {
      return { data: JSON.stringify(toApiError(error, service.report).body), isLast: true };
    }
  }

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    clearTimeout(stall);
    const { data, isLast } = await nextData();
    if (!isOpen) return;
    controller.enqueue(encoder.encode(`data: ${data}\n\n`));
    if (isLast) controller.close();
    else awaitReader();
  }

  function cancel(): void {
    isOpen = false;
    job.abort(clientLeft());
  }

  awaitReader();
  if (signal.aborted) stop();
  else signal.addEventListener('abort', stop);
  return new Response(new ReadableStream({ pull, cancel }, { highWaterMark: 0 }), { headers: HEADERS });
}
