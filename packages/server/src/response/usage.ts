import type { GenerateResult } from '@tokenstep/core';
import type { SharedBody } from '../request/fields';

const sum = (results: readonly GenerateResult[], read: (result: GenerateResult) => number | undefined): number =>
  results.reduce((total, result) => total + (read(result) ?? 0), 0);

/** A prompt counts once, however many choices it has. */
export function usageOf(results: readonly GenerateResult[], { n, prediction }: SharedBody): object {
  const firsts = results.filter((_, index) => index % n === 0);
  const prompt = sum(firsts, ({ usage }) => usage.promptTokens);
  const completion = sum(results, ({ usage }) => usage.completionTokens);
  return {
    prompt_tokens: prompt,
    completion_tokens: completion,
    total_tokens: prompt + completion,
    prompt_tokens_details: { cached_tokens: sum(firsts, ({ usage }) => usage.reusedTokens) },
    completion_tokens_details: prediction && {
      accepted_prediction_tokens: sum(results, ({ speculation }) => speculation?.accepted),
      rejected_prediction_tokens: sum(results, ({ speculation }) => speculation?.rejected),
    },
  };
}

export function timingsOf(
  results: readonly GenerateResult[],
  body: SharedBody,
  firstMs: number,
  totalMs: number,
): object {
  const generated = sum(results, ({ usage }) => usage.completionTokens) - (body.resume?.token_ids.length ?? 0);
  return {
    first_token_ms: firstMs,
    total_ms: totalMs,
    tokens_per_second: generated > 0 ? (1000 * generated) / totalMs : 0,
    drafted_tokens: sum(results, ({ speculation }) => speculation?.drafted),
    accepted_draft_tokens: sum(results, ({ speculation }) => speculation?.accepted),
  };
}
