import { checkGenerates, type Model, type ModelInfo } from '../contract/model';
import type { SchedulerOptions } from '../contract/scheduling';
import type { Tokenizer } from '../contract/tokenizer';
import type { AdaptOptions } from '../contract/variant';
import { TokenstepError } from '../errors';
import { checkHidden, extendAdaptation, NO_ADAPTATION, type Adaptation } from './adaptation';
import type { CacheBudget } from './cache/budget';
import { SequenceCache } from './cache/sequence-cache';
import { LENS_ENTRY, type Engine, type EngineVariant } from './engine';
import { PagedSequence, partitionOf } from './paged-sequence';
import { poolTexts } from './pool-texts';
import { Runtime } from './runtime';
import type { SequenceHost } from './sequence-host';
import { sequenceOptions } from './settings';
import { StepJob } from './step-job';

/**
 * For authors of backends: a model that keeps the whole contract, on top of an engine that only computes.
 *
 * @param sharedBudget - Bounds its cache, unless `options.cacheBytes` does.
 */
export function createModel(
  engine: Engine,
  facts: Omit<ModelInfo, 'sampling' | 'layers' | 'hiddenSize'> &
    Partial<Pick<ModelInfo, 'sampling' | 'layers' | 'hiddenSize'>>,
  tokenizer: Tokenizer,
  options: SchedulerOptions = {},
  sharedBudget?: CacheBudget,
): Model {
  const runtime = new Runtime(engine, facts, options, sharedBudget);
  // Any one sequence must fit in the cache by itself, or it could never run.
  const contextLength = Math.min(facts.contextLength, runtime.cache.longestSequence);
  const info = Object.freeze({
    sampling: {},
    layers: 0,
    hiddenSize: 0,
    ...facts,
    contextLength,
    ...fitBlock(facts.draftHead, runtime.cache.limits.batchRows),
  });
  return modelOn(runtime, { base: info, info, tokenizer, adaptation: NO_ADAPTATION });
}

/** A block is never cut into chunks, so it can be no longer than a batch. */
function fitBlock(head: ModelInfo['draftHead'], batchRows: number): Pick<ModelInfo, 'draftHead'> {
  if (!head?.block) return {};
  return { draftHead: { ...head, block: { ...head.block, size: Math.min(head.block.size, batchRows) } } };
}

/** What tells the models of one runtime apart: the loaded one, and its variants. */
interface Identity {
  readonly base: ModelInfo;
  readonly info: ModelInfo;
  readonly tokenizer: Tokenizer;
  readonly adaptation: Adaptation;
  readonly variant?: EngineVariant;
}

function modelOn(runtime: Runtime, identity: Identity): Model {
  const { engine, cache, scheduler, meter } = runtime;
  const { info, tokenizer, variant } = identity;
  let disposal: Promise<void> | undefined;
  const host: SequenceHost = {
    info,
    runtime,
    checkLive() {
      if (runtime.isDisposed) throw new TokenstepError('DISPOSED', 'The model was disposed: load it again.');
      if (disposal) throw new TokenstepError('DISPOSED', 'The variant was disposed: call adapt again.');
    },
  };
  if (variant) runtime.freeWhenDropped(host, variant);
  const dispose = (): Promise<void> => (disposal ??= variant ? runtime.disposeVariant(variant) : runtime.dispose());

  async function adapt(options: AdaptOptions = {}): Promise<Model> {
    host.checkLive();
    if (!engine.adapt) throw new TokenstepError('UNSUPPORTED_MODEL', 'This backend has no variants: use another.');
    const adaptation = extendAdaptation(identity.adaptation, options, info);
    options.signal?.throwIfAborted();
    const made = await engine.adapt(adaptation, options.signal);
    await runtime.budget.refresh();
    const { base } = identity;
    const own = { fingerprint: made.fingerprint, formerFingerprints: [], weightBytes: base.weightBytes + made.bytes };
    return modelOn(runtime, { ...identity, info: Object.freeze({ ...base, ...own }), adaptation, variant: made });
  }

  async function unembed(hidden: ArrayLike<number>): Promise<Float32Array> {
    host.checkLive();
    if (!engine.entries?.[LENS_ENTRY])
      throw new TokenstepError('UNSUPPORTED_MODEL', 'This model or its backend has no hidden states: use another.');
    const job = new StepJob(SequenceCache.none(cache, runtime.newRank(0), variant?.id), {
      committed: [],
      tokens: [0],
      inputs: { hidden: checkHidden('hidden', hidden, info) },
      outputs: [{ logits: true }],
      entrySwitch: { entry: LENS_ENTRY, position: 0, maxRows: 1 },
    });
    await scheduler.run(job).finally(() => job.cache.truncate(0));
    return job.results[0].logits as Float32Array;
  }

  return {
    info,
    tokenizer,
    createSequence(given) {
      host.checkLive();
      checkGenerates(info);
      const settings = sequenceOptions(given);
      const rank = runtime.newRank(settings.priority);
      return new PagedSequence(
        host,
        SequenceCache.open(cache, rank, partitionOf(info, settings), variant?.id),
        settings,
      );
    },
    adapt,
    unembed,
    pool: (texts, options) => poolTexts(host, variant?.id, texts, options),
    cacheUsage: () => cache.usage,
    capacity: () => runtime.capacity(),
    counters: () => meter.snapshot(cache.usage.pages),
    resetCounters: () => meter.reset(),
    profileOperations(enabled) {
      meter.timesOperations = enabled;
    },
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}
