import type { GenerateOptions, Sampler, Telemetry } from '@tokenstep/core';
import { drawSeed } from '@tokenstep/core/authoring';
import { chainDrafters, chooseDrafter, lookupDrafter } from '@tokenstep/speculative';
import { createTelemetry } from '@tokenstep/telemetry';
import { cacheKeyOf } from '../cache-key';
import type { RequestSettings } from '../configure';
import type { Job } from './job';

/** The settings of a request, with the default sampler if `configure` gave none. */
export type Settings = RequestSettings & { sampler: Sampler<unknown> };

/** The options of a request that are the same on every route. */
export type SharedOptions = Omit<GenerateOptions<unknown>, 'prompt' | 'messages' | 'chat' | 'onChunk'> & {
  sampler: Sampler<unknown>;
};

export function sharedOptions(job: Job, settings: Settings): SharedOptions {
  const { body, signal, service } = job;
  const { sampler, draftLength, hooks, priority, cacheKey, sharePrefix } = settings;
  const prediction = body.prediction && lookupDrafter({ prediction: body.prediction.content });
  return {
    signal,
    draftLength,
    hooks,
    priority,
    cacheKey: cacheKey ?? (service.shareCache ? undefined : cacheKeyOf(job.request)),
    sharePrefix,
    resume: body.resume?.token_ids,
    // A stream keeps nothing that it has sent, but for hooks, which are told the text so far.
    collect: body.stream && !hooks?.length ? false : 'text',
    stop: body.stop,
    stopTokens: body.stop_token_ids,
    minTokens: body.min_tokens,
    ignoreEos: body.ignore_eos,
    // Drawn here, so that the first chunk can report it.
    seed: body.seed ?? sampler.seed ?? drawSeed(),
    sampler,
    drafter: chainDrafters(prediction, chooseDrafter(job.model, settings.drafter)),
    onDraftError: service.report,
    telemetry: telemetryFor(job, settings),
  };
}

function telemetryFor(job: Job, { observers = [] }: Settings): Telemetry {
  const { id, body, service } = job;
  return createTelemetry({
    observers: [service.metrics.observer, { onToken: () => job.noteRunning() }, ...observers],
    requestId: id,
    modelName: body.model,
    onError: service.report,
  });
}
