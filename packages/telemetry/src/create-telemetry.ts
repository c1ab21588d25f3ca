import type { GenerationSetup, Model, Telemetry } from '@tokenstep/core';
import { checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import type { GenerationInfo, SpeculationSettings } from './generation-info';
import type { Observer } from './observer';
import { combineObservers } from './recording/combine-observers';
import { ProfileRecorder } from './recording/profile-recorder';

/** Who hears of generations, and what they are told. */
export interface TelemetryOptions {
  /** Each is told of everything, in this order. */
  observers: readonly Observer[];
  /** Your name for the request, which every record carries. */
  requestId?: string;
  /** Your name for the session, which every record carries. */
  sessionId?: string;
  /** Your name for the model, which also labels metrics. Default: its architecture. */
  modelName?: string;
  /** Lets records hold the prompt, the output, token ids and error messages. Default: false. */
  includeContent?: boolean;
  /** Told when an observer fails. The generation and the other observers go on. */
  onError?: (error: unknown) => void;
  /** The time in milliseconds. Give the model's scheduler the same one. Default: `performance.now`. */
  clock?: () => number;
}

/**
 * Makes the `telemetry` option of `generate` and `stream`. It holds no state, so make one for each request that has
 * ids or observers of its own. A loop of your own calls its `start`.
 */
export function createTelemetry(options: TelemetryOptions): Telemetry {
  checkOptionNames('createTelemetry', options, {
    observers: true,
    requestId: true,
    sessionId: true,
    modelName: true,
    includeContent: true,
    onError: true,
    clock: true,
  });
  const { includeContent = false, clock = (): number => performance.now(), onError } = options;
  const observer = combineObservers(options.observers, onError);
  if (typeof clock !== 'function') throw invalidArgument('clock', 'a function', clock);
  return {
    start(model, setup = {}) {
      const generation = describe(model, setup, options, clock());
      observer.onStart?.(generation);
      return new ProfileRecorder(generation, clock, observer, includeContent ? model.tokenizer : undefined);
    },
  };
}

function describe(model: Model, setup: GenerationSetup, options: TelemetryOptions, startedAt: number): GenerationInfo {
  const { requestId, sessionId, modelName = model.info.architecture } = options;
  const { isChat = false, completion = 0, maxTokens, greedyChunk, drafter, draftLength } = setup;
  return {
    requestId,
    sessionId,
    modelName,
    fingerprint: model.info.fingerprint,
    isChat,
    completion,
    greedyChunk,
    maxTokens: maxTokens === Infinity ? undefined : maxTokens,
    speculation: drafter && { drafter: drafter.name ?? 'custom', ...describePolicy(draftLength) },
    startedAt,
  };
}

function describePolicy(length: GenerationSetup['draftLength']): Omit<SpeculationSettings, 'drafter'> {
  if (length === undefined) return { policy: 'adaptive' };
  if (typeof length === 'function') return { policy: 'custom' };
  const { max, min = 1 } = typeof length === 'number' ? { max: length } : length;
  return { policy: 'fixed', minLength: min, maxLength: max };
}
