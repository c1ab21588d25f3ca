import type { Drafter, GenerateOptions, Sampler, Telemetry } from '@tokenstep/core';
import { chainDrafters, lookupDrafter } from '@tokenstep/speculative';
import { createTelemetry } from '@tokenstep/telemetry';
import { invalidValue } from '../api-error';
import type { RequestSettings } from '../configure';
import type { Job } from './job';
import { constrain } from './sampling';
import type { Dialect, Task } from './task';

/** The settings of a request, with the default sampler if `configure` gave none. */
export type Settings = RequestSettings & { sampler: Sampler<unknown> };

/** The options that all of a request's generations share. */
export function generateOptions(job: Job, dialect: Dialect, task: Task, settings: Settings): GenerateOptions<unknown> {
  const { body, signal, service } = job;
  const { constraint, logprobs, maxTokens = Infinity } = task;
  const { sampler, draftLength, hooks, priority, cacheKey, sharePrefix } = settings;
  if (constraint && body.ignore_eos) throw invalidValue('ignore_eos', 'cannot go on past the end of a grammar');
  const prediction = body.prediction && lookupDrafter({ prediction: body.prediction.content });
  return {
    signal,
    logprobs,
    draftLength,
    hooks,
    priority,
    cacheKey,
    sharePrefix,
    maxTokens: Math.min(maxTokens, service.limits.maxTokens),
    stop: body.stop,
    ignoreEos: body.ignore_eos,
    // Drawn here, so that the first chunk can report it.
    seed: body.seed ?? sampler.seed ?? crypto.getRandomValues(new Uint32Array(1))[0],
    sampler: constraint ? constrain(sampler, constraint.processor) : sampler,
    drafter: chain([constraint?.drafter, prediction, settings.drafter]),
    onDraftError: service.report,
    telemetry: telemetryFor(job, dialect, settings),
  };
}

function chain(candidates: readonly (Drafter | undefined)[]): Drafter | undefined {
  const drafters = candidates.filter((drafter) => drafter !== undefined);
  return drafters.length > 1 ? chainDrafters(...drafters) : drafters.at(0);
}

function telemetryFor({ id, body, service }: Job, { isChat }: Dialect, { observers = [] }: Settings): Telemetry {
  const telemetry = createTelemetry({
    observers: [service.metrics.observer, ...observers],
    requestId: id,
    modelName: body.model,
    onError: service.report,
  });
  // The loop is given tokens, and so cannot tell that they are a chat.
  return { start: (model, setup) => telemetry.start(model, { ...setup, isChat }) };
}
