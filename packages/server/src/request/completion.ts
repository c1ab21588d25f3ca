import type { Token } from '@tokenstep/core';
import * as z from 'zod';
import { sharedFields } from './fields';
import { alternatives, listOf, tokens } from './values';

export const completionFields = sharedFields.extend({
  prompt: z.union([z.string(), tokens, listOf(z.string()), listOf(tokens)], {
    error: 'expected a string, tokens, or an array of either',
  }),
  echo: z.boolean().default(false),
  logprobs: alternatives.optional(),
  best_of: z.literal(1, 'only 1 is supported').optional(),
  suffix: z.literal('', 'it is not supported, so leave it out').optional(),
});

export type CompletionBody = z.output<typeof completionFields>;

/** At least one. */
export function listPrompts({ prompt }: CompletionBody): (string | Token[])[] {
  const isOne = typeof prompt === 'string' || prompt.length === 0 || typeof prompt[0] === 'number';
  return (isOne ? [prompt] : prompt) as (string | Token[])[];
}
