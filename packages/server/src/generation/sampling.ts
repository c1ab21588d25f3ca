import type { Model, Sampler } from '@tokenstep/core';
import { penalties, type Processor, type SamplerOptions } from '@tokenstep/sampler';
import { invalidValue } from '../api-error';
import type { SharedBody } from '../request/fields';

export function readSampling(body: SharedBody, { info }: Model): SamplerOptions {
  const { seed, temperature, top_k: topK = 0, top_p: topP, repetition_penalty: repeat = 1 } = body;
  const biases = Object.entries(body.logit_bias ?? {}).map(([token, bias]) => [Number(token), bias] as const);
  if (biases.some(([token]) => token >= info.vocabSize)) {
    throw invalidValue('logit_bias', `names a token that the model lacks: use 0 to ${info.vocabSize - 1}`);
  }
  return {
    seed,
    temperature,
    topP,
    topK: Math.max(topK, 0),
    minP: body.min_p,
    logitBias: biases.length > 0 ? new Map(biases) : undefined,
    // OpenAI's two penalties count only what was generated. The repetition penalty, as in transformers, sees the prompt.
    frequencyPenalty: body.frequency_penalty,
    presencePenalty: body.presence_penalty,
    penalizePrompt: false,
    processors: repeat === 1 ? [] : [penalties({ repeat })],
  };
}

/** Shows any sampler only the tokens that `mask` leaves. It has no `top`, since the best tokens may all be masked. */
export function constrain(sampler: Sampler<unknown>, mask: Processor): Sampler<unknown> {
  let row: Float32Array | undefined;
  const masked = (...[logits, history, context]: Parameters<Processor>): Float32Array => {
    (row ??= new Float32Array(logits.length)).set(logits);
    mask(row, history, context);
    return row;
  };
  const advance = sampler.advance?.bind(sampler);
  return {
    seed: sampler.seed,
    initialState: sampler.initialState,
    sample: (logits, history, context) => sampler.sample(masked(logits, history, context), history, context),
    advance:
      advance &&
      ((state, token, logits, history = [], context) =>
        advance(state, token, masked(logits, history, context), history, context)),
  };
}
