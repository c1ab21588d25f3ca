import type { SamplerOptions } from '@tokenstep/sampler';
import type { Command } from 'commander';
import { decimal, integer } from './flags';

export interface SamplingFlags {
  seed?: number;
  temperature?: number;
  topK?: number;
  topP?: number;
  minP?: number;
  repeatPenalty?: number;
  frequencyPenalty?: number;
  presencePenalty?: number;
  penaltyLastN?: number;
}

/** @param usualTemperature - What the help says of the default temperature. */
export function withSamplingFlags(command: Command, usualTemperature: string): Command {
  return command
    .option('--temp, --temperature <t>', usualTemperature, decimal)
    .option('--top-k <n>', 'keep this many of the best tokens', integer(0))
    .option('--top-p <p>', 'keep the best tokens that hold this share of the probability', decimal)
    .option('--min-p <p>', 'keep the tokens at least this many times as likely as the best', decimal)
    .option('--seed <n>', 'default: drawn and reported', integer(0))
    .option('--repeat-penalty <x>', 'divide the logits of tokens that have appeared', decimal)
    .option('--frequency-penalty <x>', 'subtract this for each time that a token has appeared', decimal)
    .option('--presence-penalty <x>', 'subtract this if a token has appeared', decimal)
    .option('--penalty-last-n <n>', 'tokens that the penalties see (default: all)', integer(0));
}

export function samplingFlags(flags: SamplingFlags): SamplerOptions {
  const { seed, temperature, topK, topP, minP, repeatPenalty, frequencyPenalty, presencePenalty, penaltyLastN } = flags;
  return { seed, temperature, topK, topP, minP, repeatPenalty, frequencyPenalty, presencePenalty, penaltyLastN };
}
