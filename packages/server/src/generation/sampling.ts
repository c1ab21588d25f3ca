import { samplingFor } from '@tokenstep/chat';
import type { Model } from '@tokenstep/core';
import { penalties, type SamplerOptions } from '@tokenstep/sampler';
import { invalidValue } from '../api-error';
import type { SharedBody } from '../request/fields';

/** What the request asks for, and for the rest what the model's makers recommend. */
export function readSampling(body: SharedBody, model: Model): SamplerOptions {
  const { info } = model;
  const { seed, temperature, top_k: topK, top_p: topP, repetition_penalty: repeat } = body;
  const biases = Object.entries(body.logit_bias ?? {}).map(([token, bias]) => [Number(token), bias] as const);
  if (biases.some(([token]) => token >= info.vocabSize)) {
    throw invalidValue('logit_bias', `names a token that the model lacks: use 0 to ${info.vocabSize - 1}`);
  }
  return samplingFor(model, {
    seed,
    temperature,
    topP,
    topK: topK && Math.max(topK, 0),
    minP: body.min_p,
    logitBias: biases.length > 0 ? new Map(biases) : undefined,
    // OpenAI's two penalties count only what was generated. The repetition penalty, as in transformers, sees the prompt.
    frequencyPenalty: body.frequency_penalty,
    presencePenalty: body.presence_penalty,
    penalizePrompt: false,
    repeatPenalty: repeat === undefined ? undefined : 1,
    processors: (repeat ?? 1) === 1 ? [] : [penalties({ repeat })],
  });
}
