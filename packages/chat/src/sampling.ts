import type { Model } from '@tokenstep/core';
import { penalties, type SamplerOptions } from '@tokenstep/sampler';

/**
 * The options with which `chat` makes its sampler: those given, and for the rest what the model's makers recommend.
 * The temperature is 1 if neither names one.
 */
export function samplingFor(model: Model, given: SamplerOptions = {}): SamplerOptions {
  const { repeatPenalty, penaltyLastN, ...recommended } = model.info.sampling;
  const chosen = Object.entries<unknown>({ ...given }).filter(([, value]) => value !== undefined);
  const options: SamplerOptions = { temperature: 1, ...recommended, ...Object.fromEntries(chosen) };
  if (given.repeatPenalty !== undefined || (repeatPenalty ?? 1) === 1) return options;
  // It stands apart from the caller's penalties, whose `penalizePrompt` its makers did not reckon with.
  const penalty = penalties({ repeat: repeatPenalty, lastN: given.penaltyLastN ?? penaltyLastN });
  return { ...options, processors: [penalty, ...(given.processors ?? [])] };
}
