import type { GenerateResult, StreamChunk } from '@tokenstep/core';
import { systemFingerprint, type Job } from '../generation/job';
import type { ChoiceWriter, Dialect, Task } from '../generation/task';
import { LazyArray } from './json-parts';
import { timingsOf, usageOf } from './usage';

/** Turns the chunks of a request's choices into the JSON of its response. */
export class Answer {
  private readonly created = Math.floor(Date.now() / 1000);
  private readonly writers: ChoiceWriter[];
  private readonly results: GenerateResult[] = [];
  private firstChunkAt?: number;

  constructor(
    private readonly job: Job,
    private readonly dialect: Dialect,
    { prompts }: Task,
    private readonly seed?: number,
  ) {
    this.writers = prompts.flatMap((prompt) => Array.from({ length: job.body.n }, () => prompt.writer()));
  }

  /**
   * One event for each chunk that adds something. A chunk's tokens and all that they release are in the same event, so a
   * stream that breaks between any two can be resumed.
   */
  async *events(chunks: AsyncIterable<StreamChunk>): AsyncGenerator<object, void> {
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
