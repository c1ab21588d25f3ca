import type { Counters, Model } from '@tokenstep/core';
import type { GenerationInfo } from '../generation-info';
import type { Profile } from '../profile';

export type Labels = Readonly<Record<string, string>>;

/** A value that is undefined is left out. */
export type Sample = readonly [value: number | undefined, labels?: Labels];

/** A metric under its OpenTelemetry name, from which its Prometheus name follows. */
export interface Metric<Source> {
  readonly name: string;
  readonly kind: 'counter' | 'gauge' | 'histogram';
  readonly unit: string;
  readonly description: string;
  /** The upper bounds of a histogram's buckets. */
  readonly buckets?: readonly number[];
  readonly read: (source: Source) => readonly Sample[];
}

/** What is read of a model when metrics are collected. */
export type ModelReading = Counters & { readonly queued: number; readonly cacheBytes: number };

export function readModel(model: Model): ModelReading {
  return { ...model.counters(), queued: model.capacity().queued, cacheBytes: model.cacheUsage().bytes };
}

export function modelLabels(modelName: string): Labels {
  return { 'gen_ai.request.model': modelName };
}

export function generationLabels({ isChat, modelName }: GenerationInfo): Labels {
  const operation = isChat ? 'chat' : 'text_completion';
  return { 'gen_ai.operation.name': operation, 'gen_ai.provider.name': 'tokenstep', ...modelLabels(modelName) };
}

/** A metric's samples, each with the `shared` labels too. */
export function samplesOf<Source>(metric: Metric<Source>, source: Source, shared: Labels): [number, Labels][] {
  return metric
    .read(source)
    .flatMap(([value, labels]): [number, Labels][] => (value === undefined ? [] : [[value, { ...shared, ...labels }]]));
}

const seconds = (ms?: number): number | undefined => (ms === undefined ? undefined : ms / 1000);

/** Each of `values` as a sample, labelled with its key. */
const by = (label: string, values: Record<string, number | undefined>): Sample[] =>
  Object.entries(values).map(([key, value]) => [value, { [label]: key }]);

const errorLabel = ({ errorType }: Profile): Labels | undefined =>
  errorType ? { 'error.type': errorType } : undefined;

const DURATION: Omit<Metric<Profile>, 'name'> = {
  kind: 'histogram',
  unit: 's',
  description: 'The time of a whole generation.',
  buckets: Array.from({ length: 14 }, (_, index) => (1 << index) / 100),
  read: (profile) => [[seconds(profile.totalMs), errorLabel(profile)]],
};

function tokenHistogram(name: string, description: string, read: Metric<Profile>['read']): Metric<Profile> {
  const buckets = Array.from({ length: 14 }, (_, index) => 1 << (2 * index));
  return { name, kind: 'histogram', unit: '{token}', description, buckets, read };
}

/** The conventions want no measurement of 0. */
function tokenCounter(name: string, description: string, count: (profile: Profile) => number): Metric<Profile> {
  const read = (profile: Profile): Sample[] =>
    count(profile) > 0 ? [[count(profile), { 'gen_ai.token.modality': 'text' }]] : [];
  return { name: `gen_ai.client.inference.usage.${name}`, kind: 'counter', unit: '{token}', description, read };
}

/** What each finished generation adds. Those under `gen_ai` have the names and the buckets of its conventions. */
export const GENERATION_METRICS: readonly Metric<Profile>[] = [
  { name: 'gen_ai.client.inference.duration', ...DURATION },
  tokenHistogram('gen_ai.client.inference.operation.input_tokens', 'The tokens of a prompt.', (profile) => [
    [profile.promptTokens, errorLabel(profile)],
  ]),
  tokenHistogram(
    'gen_ai.client.inference.operation.output_tokens',
    'The tokens that a generation emitted.',
    (profile) => [[profile.emittedTokens, errorLabel(profile)]],
  ),
  tokenCounter('input_tokens', 'Prompt tokens, cached or not.', ({ promptTokens }) => promptTokens),
  tokenCounter('cache_read.input_tokens', 'Prompt tokens found in a cache.', ({ reusedTokens }) => reusedTokens),
  tokenCounter('output_tokens', 'Tokens emitted.', ({ emittedTokens }) => emittedTokens),
  // The conventions have replaced these two, which dashboards still read.
  { name: 'gen_ai.client.operation.duration', ...DURATION },
  tokenHistogram(
    'gen_ai.client.token.usage',
    'The tokens of a prompt, and those emitted.',
    ({ promptTokens, emittedTokens }) => by('gen_ai.token.type', { input: promptTokens, output: emittedTokens }),
  ),
  {
    name: 'gen_ai.server.time_to_first_token',
    kind: 'histogram',
    unit: 's',
    description: 'The time to the first token of a generation that succeeded.',
    buckets: [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10],
    read: ({ succeeded, timeToFirstTokenMs }) => (succeeded ? [[seconds(timeToFirstTokenMs)]] : []),
  },
  {
    name: 'gen_ai.server.time_per_output_token',
    kind: 'histogram',
    unit: 's',
    description: 'The mean time between the tokens of a generation that succeeded.',
    buckets: [0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5],
    read: ({ succeeded, interTokenMs }) => (succeeded ? [[seconds(interTokenMs?.mean)]] : []),
  },
  counter('generations', '{generation}', 'Generations that ended.', ({ finishReason }) => [
    [1, { finish_reason: finishReason }],
  ]),
  counter('phase.time', 's', 'The time that generations spent in each phase.', ({ phases, otherMs }) => [
    ...Object.entries(phases).map(([phase, { ms }]): Sample => [seconds(ms), { phase }]),
    [seconds(otherMs), { phase: 'other' }],
  ]),
  counter('reused_tokens', '{token}', 'Prompt tokens found in a cache.', ({ reusedTokens }) => [[reusedTokens]]),
  counter('draft.tokens', '{token}', 'Drafted tokens that were verified.', ({ speculation }) =>
    by('verdict', { accepted: speculation?.accepted, rejected: speculation?.rejected }),
  ),
];

/** What a watched model has counted so far. */
export const MODEL_METRICS: readonly Metric<ModelReading>[] = [
  counter('steps', '{step}', 'Steps that ended.', ({ steps, failedSteps }) =>
    by('outcome', { succeeded: steps, failed: failedSteps }),
  ),
  counter('rows', '{row}', 'Rows evaluated.', ({ rows }) => [[rows]]),
  counter('batches', '{batch}', 'Batches, by the least power of two that holds their rows.', ({ batchSizes }) =>
    batchSizes.map((count, index) => [count, { max_rows: String(1 << index) }]),
  ),
  counter('engine.wait', 's', 'The time that steps waited for the engine.', ({ wait }) => [[seconds(wait.totalMs)]]),
  gauge('engine.worst_wait', 's', 'The longest wait of a step.', ({ wait }) => [[seconds(wait.worstMs)]]),
  counter('engine.hold', 's', 'The time that batches held the engine.', ({ hold }) => [[seconds(hold.totalMs)]]),
  gauge('engine.worst_hold', 's', 'The longest batch.', ({ hold }) => [[seconds(hold.worstMs)]]),
  counter('host_syncs', '{sync}', 'Waits of the host for a device.', ({ hostSyncs }) => [[hostSyncs]]),
  counter('transfer.size', 'By', 'What steps copied to and from a device.', ({ toDevice, fromDevice }) =>
    by('direction', { to_device: toDevice.bytes, from_device: fromDevice.bytes }),
  ),
  counter('transfer.time', 's', 'The time of those copies.', ({ toDevice, fromDevice }) =>
    by('direction', { to_device: seconds(toDevice.ms), from_device: seconds(fromDevice.ms) }),
  ),
  counter('weights.lookups', '{matrix}', 'Matrices of experts that batches needed from the cache.', ({ weightReads }) =>
    by('result', { hit: weightReads.hits, miss: weightReads.misses }),
  ),
  counter('weights.read', 'By', 'Weights that steps read from disk.', ({ weightReads }) => [[weightReads.bytes]]),
  counter('weights.wait', 's', 'The time spent waiting for them.', ({ weightReads }) => [
    [seconds(weightReads.waitMs)],
  ]),
  counter('chunk.flushes', '{flush}', 'Batches that were greedy chunks.', ({ chunkFlushes }) => [[chunkFlushes.count]]),
  counter('chunk.tokens', '{token}', 'Tokens that greedy chunks chose.', ({ chunkFlushes }) => [[chunkFlushes.tokens]]),
  counter('chunk.time', 's', 'The time of greedy chunks.', ({ chunkFlushes }) => [[seconds(chunkFlushes.totalMs)]]),
  gauge('queued_steps', '{step}', 'Steps that are waiting or running.', ({ queued }) => [[queued]]),
  gauge('cache.pages', '{page}', 'Pages that sequences hold.', ({ pages }) => [[pages]]),
  gauge('cache.size', 'By', 'The size of those pages.', ({ cacheBytes }) => [[cacheBytes]]),
  counter('prefix.hits', '{step}', 'Steps that found rows in the prefix cache.', ({ prefixHits }) => [[prefixHits]]),
  counter('prefix.rows', '{row}', 'The rows that they found.', ({ prefixRows }) => [[prefixRows]]),
  counter('preemptions', '{preemption}', 'Caches lost to another sequence.', ({ preemptions }) => [[preemptions]]),
  counter('operation.time', 's', 'The time of each operation of the plan, while profiled.', ({ operations }) =>
    operations.map(({ entry, index, name, ms }) => [seconds(ms), { entry, index: String(index), operation: name }]),
  ),
];

function counter<Source>(
  name: string,
  unit: string,
  description: string,
  read: Metric<Source>['read'],
): Metric<Source> {
  return { name: `tokenstep.${name}`, kind: 'counter', unit, description, read };
}

function gauge<Source>(name: string, unit: string, description: string, read: Metric<Source>['read']): Metric<Source> {
  return { ...counter(name, unit, description, read), kind: 'gauge' };
}
