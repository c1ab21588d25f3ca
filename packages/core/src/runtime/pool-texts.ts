// `Model.pool`: texts go through the scheduler as steps, a few batches' worth at a time, and each leaves one vector.
import type { ModelInfo } from '../contract/model';
import { POOLINGS, type FramedText, type Pooling, type PoolOptions } from '../contract/retrieval';
import { checkTokens } from '../contract/token';
import { checkChoice, checkInteger, checkNumber, invalidArgument, TokenstepError } from '../errors';
import { isRecord } from '../json';
import { checkOptionNames } from '../option-names';
import { SequenceCache } from './cache/sequence-cache';
import { FINAL_STATE, MAIN_ENTRY, TOKEN_TYPES, type RowRequest } from './engine';
import type { SequenceHost } from './sequence-host';
import { StepJob } from './step-job';

/** One call keeps about this much in the queue: enough to fill each batch, and little enough to plan it quickly. */
const MOST_QUEUED = { texts: 128, batches: 3 };

const WANTED: RowRequest = { logits: false, buffers: [FINAL_STATE] };
const UNWANTED: RowRequest = { logits: false };

export async function poolTexts(
  host: SequenceHost,
  variant: number | undefined,
  given: readonly FramedText[],
  options: PoolOptions,
): Promise<Float32Array[]> {
  host.checkLive();
  const { runtime, info } = host;
  const { scheduler, cache } = runtime;
  checkOptionNames('pool', options, { pooling: true, priority: true, signal: true });
  const { pooling, priority = 0, signal } = options;
  checkChoice('pooling', pooling, POOLINGS);
  checkNumber('priority', priority);
  const entry = runtime.engine.entries?.[MAIN_ENTRY];
  if (!entry?.snapshots || !Object.hasOwn(entry.snapshots, FINAL_STATE))
    throw new TokenstepError('UNSUPPORTED_MODEL', 'This model or its backend has no states to pool: use another.');
  const typeCount = entry.inputs?.[TOKEN_TYPES];
  const texts = checkTexts(given, info, typeCount);
  signal?.throwIfAborted();
  scheduler.admit();

  const vectors = new Array<Float32Array>(texts.length);
  const queued = new Map<StepJob, Promise<void>>();
  let queuedRows = 0;
  let failure: { readonly reason: unknown } | undefined;
  let wake = (): void => undefined;

  function fail(reason: unknown): void {
    failure ??= { reason };
    for (const job of queued.keys()) scheduler.cancel(job, reason);
  }

  function start(index: number): void {
    const { tokens, types = [] } = texts[index];
    const job = new StepJob(SequenceCache.open(cache, runtime.newRank(priority), undefined, variant), {
      committed: [],
      tokens,
      inputs: typeCount === undefined ? undefined : { [TOKEN_TYPES]: oneHot(types, tokens.length, typeCount) },
      outputs: rowsToPool(tokens.length, pooling),
      packing: entry?.isBidirectional ? 'whole' : 'dense',
    });
    const finish = (): void => {
      job.cache.truncate(0);
      queued.delete(job);
      queuedRows -= tokens.length;
      wake();
    };
    const keepVector = (): void => {
      vectors[index] = meanOf(job.results.flatMap(({ buffers }) => buffers?.[FINAL_STATE] ?? []));
    };
    queuedRows += tokens.length;
    queued.set(job, scheduler.run(job).then(keepVector).catch(fail).finally(finish));
  }

  /** Half of the queue is left to other callers. */
  function isFull(): boolean {
    const hasEnough = queued.size >= MOST_QUEUED.texts || queuedRows >= MOST_QUEUED.batches * cache.limits.batchRows;
    return queued.size > 0 && (hasEnough || scheduler.freeSlots <= scheduler.queued);
  }

  const abort = (): void => fail(signal?.reason);
  signal?.addEventListener('abort', abort);
  try {
    for (let index = 0; index < texts.length; index++) {
      while (isFull()) await new Promise<void>((resolve) => (wake = resolve));
      if (failure) break;
      host.checkLive();
      start(index);
    }
  } catch (error) {
    fail(error);
  }
  await Promise.all(queued.values());
  signal?.removeEventListener('abort', abort);
  if (failure) throw failure.reason;
  return vectors;
}

/** Copies, since the caller may change its arrays while the texts wait. A model without token types ignores them. */
function checkTexts(texts: readonly FramedText[], info: ModelInfo, typeCount = Infinity): FramedText[] {
  const given: unknown = texts;
  if (!Array.isArray(given)) throw invalidArgument('texts', 'an array of { tokens, types }', given);
  return Array.from(texts, (text, index) => {
    if (!isRecord(text)) throw invalidArgument(`Text ${index}`, 'an object of { tokens, types }', text);
    const tokens = checkTokens(text.tokens, info.vocabSize);
    if (tokens.length === 0) throw new TokenstepError('EMPTY_INPUT', `Text ${index} has no tokens: give it some.`);
    if (tokens.length > info.contextLength) {
      const problem = `Text ${index} has ${tokens.length} tokens and the context holds ${info.contextLength}`;
      throw new TokenstepError('CONTEXT_OVERFLOW', `${problem}: shorten it.`);
    }
    return { tokens, types: checkTypes(text.types, tokens.length, typeCount) };
  });
}

function checkTypes(types: readonly number[] | undefined, rows: number, typeCount: number): number[] | undefined {
  if (types === undefined) return undefined;
  const given: unknown = types;
  if (!Array.isArray(given) || given.length !== rows)
    throw invalidArgument('types', 'an array with one type for each token', given);
  for (const type of types) checkInteger('A token type', type, 0, typeCount - 1);
  return [...types];
}

/** An engine takes requests for the last rows, so the first row's is followed by requests for nothing. */
function rowsToPool(rows: number, pooling: Pooling): RowRequest[] {
  if (pooling === 'last') return [WANTED];
  return Array.from({ length: rows }, (_, row) => (pooling === 'mean' || row === 0 ? WANTED : UNWANTED));
}

function oneHot(types: readonly number[], rows: number, typeCount: number): Float32Array {
  const values = new Float32Array(rows * typeCount);
  for (let row = 0; row < rows; row++) values[row * typeCount + (types.at(row) ?? 0)] = 1;
  return values;
}

/** Sums in float64, in the order of the rows, so the bits are the same everywhere. */
function meanOf(rows: readonly Float32Array[]): Float32Array {
  const sums = new Float64Array(rows[0].length);
  for (const row of rows) {
    for (let column = 0; column < sums.length; column++) sums[column] += row[column];
  }
  for (let column = 0; column < sums.length; column++) sums[column] /= rows.length;
  return new Float32Array(sums);
}
