import type { GenerateResult, StreamChunk } from '@tokenstep/core';
import type { ApiError } from '../api-error';
import { systemFingerprint, type Job } from '../generation/job';
import type { Responder, ServerEvent } from '../generation/task';
import { LazyArray } from './json-parts';
import { timingsOf, usageOf } from './usage';

/** The names in the responses of one route. */
export interface Dialect {
  readonly object: string;
  readonly chunkObject: string;
}

/** Puts one choice into OpenAI's words. */
export interface ChoiceWriter {
  /**
   * Is given every chunk, in order. In a stream it gives the chunk's fields, which hold until the next call, or nothing
   * if the chunk adds nothing.
   */
  push(chunk: StreamChunk): Promise<object | undefined>;
  /** Its fields when it is not streamed, after the last chunk. */
  whole(result: GenerateResult): object;
}

/** Answers on the two routes whose responses have `choices`. */
export class ChoicesResponder implements Responder {
  readonly trailer = 'data: [DONE]\n\n';
  private readonly created = Math.floor(Date.now() / 1000);
  private readonly writers: ChoiceWriter[];
  private readonly results: GenerateResult[] = [];
  private firstChunkAt?: number;

  constructor(
    private readonly job: Job,
    private readonly dialect: Dialect,
    /** For each prompt, what makes the writer of one of its choices. */
    makers: readonly (() => ChoiceWriter)[],
    private readonly seed?: number,
  ) {
    this.writers = makers.flatMap((make) => Array.from({ length: job.body.n }, make));
  }

  /**
   * One event for each chunk that adds something. A chunk's tokens and all that they release are in the same event, so a
   * stream that breaks between any two can be resumed.
   */
  async *events(chunks: AsyncIterable<StreamChunk>): AsyncGenerator<ServerEvent, void> {
    const { return_token_ids: wantsTokens, return_timings: wantsTimings, stream_options } = this.job.body;
    const wantsUsage = stream_options?.include_usage;
    const head = { ...this.head(this.dialect.chunkObject), ...(wantsUsage && { usage: null }) };
    // Tokens whose text is held back wait for the event that has some.
    const untold: number[][] = [];
    for await (const chunk of chunks) {
      const index = chunk.completion;
      const fields = await this.push(chunk);
      if (wantsTokens) (untold[index] ??= []).push(...chunk.tokens);
      if (!fields) continue;
      yield { ...head, choices: [{ index, ...fields, token_ids: untold.at(index)?.splice(0) }] };
    }
    if (wantsUsage || wantsTimings) yield { ...head, choices: [], ...this.summary() };
  }

  async whole(chunks: AsyncIterable<StreamChunk>): Promise<object> {
    for await (const chunk of chunks) await this.push(chunk);
    const choices = this.results.map((result, index) => ({
      index,
      ...this.writers[index].whole(result),
      token_ids: this.job.body.return_token_ids
        ? new LazyArray(result.tokens.length, (at) => result.tokens[at])
        : undefined,
    }));
    return { ...this.head(this.dialect.object), choices, ...this.summary() };
  }

  failure(error: ApiError): ServerEvent {
    return error.openAiBody;
  }

  private push(chunk: StreamChunk): Promise<object | undefined> {
    this.firstChunkAt ??= performance.now();
    if (chunk.result) this.results[chunk.completion] = chunk.result;
    return this.writers[chunk.completion].push(chunk);
  }

  private head(object: string): object {
    const { id, body, model } = this.job;
    const seed = body.return_token_ids ? this.seed : undefined;
    return { id, object, created: this.created, model: body.model, system_fingerprint: systemFingerprint(model), seed };
  }

  private summary(): object {
    const { results, job, firstChunkAt = job.startedAt } = this;
    const [firstMs, totalMs] = [firstChunkAt - job.startedAt, performance.now() - job.startedAt];
    return {
      usage: usageOf(results, job.body),
      timings: job.body.return_timings ? timingsOf(results, job.body, firstMs, totalMs) : undefined,
    };
  }
}
