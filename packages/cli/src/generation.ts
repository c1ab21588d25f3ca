import { samplingFor } from '@tokenstep/chat';
import type { Drafter, GenerateOptions, Model } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { isDraftHead } from '@tokenstep/models';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { chooseDrafter, lookupDrafter, modelDrafter, mtpDrafter } from '@tokenstep/speculative';
import type { Command } from 'commander';
import { escapedList, integer } from './flags';
import { modelCommand, type Loader, type ModelFlags } from './model';
import { samplingFlags, withSamplingFlags, type SamplingFlags } from './sampling-flags';
import { withTurnFlags, type TurnFlags } from './turn-flags';

/** The options that the flags give to a plain generation and to a chat alike. */
export type SharedOptions = Pick<GenerateOptions<unknown>, 'maxTokens' | 'stop' | 'sampler' | 'drafter' | 'window'>;

export interface GenerationFlags extends ModelFlags, TurnFlags, SamplingFlags {
  maxTokens?: number;
  stop?: string[];
  window?: number | true;
  draft?: string;
  draftDepth?: number;
}

/** A command that generates text, with the flags that `run` and `chat` share. */
export function generationCommand(name: string): Command {
  const command = withTurnFlags(modelCommand(name))
    .option('--max-tokens <n>', 'the most tokens to generate (default: until the model stops)', integer(0))
    .option('--stop <text>', String.raw`a string that ends the text; may be repeated, and \n is a newline`, escapedList)
    .option(
      '--window [n]',
      "go on past the context with a sliding window (default size: the model's context)",
      integer(1),
    )
    .option(
      '--draft <drafter>',
      "'lookup' (the default), 'none', the model's own 'mtp' head, an EAGLE-3 or DFlash head, or a draft model",
    )
    .option(
      '--draft-depth <n>',
      "the most tokens in a draft of a head (default: 3 for mtp, 7 for EAGLE-3, or DFlash's block)",
      integer(1),
    );
  return withSamplingFlags(
    command,
    "default: the model's own; or else 0, which is greedy, or 1 with --seed, --top-k, --top-p or --min-p",
  );
}

/** Loads what the flags name, and turns the rest into options. */
export async function prepare(
  loader: Loader,
  source: string,
  flags: GenerationFlags,
): Promise<{ model: Model; options: SharedOptions }> {
  const { maxTokens, stop, window, draft, draftDepth } = flags;
  // The sampler's flags are checked first, so that a bad one costs no download.
  createSampler(samplingFlags(flags));
  const isSource = draft !== undefined && !['lookup', 'none', 'mtp'].includes(draft);
  const draftHead = isSource && (await isDraftHead(draft)) ? draft : undefined;
  const usesHead = draft === 'mtp' || draftHead !== undefined;
  if (draftDepth !== undefined && !usesHead)
    throw invalidArgument('--draft', "'mtp' or a draft head with --draft-depth", draft);
  const model = await loader.load(source, { mtp: draft === 'mtp', draftHead });
  const sampler = samplerFor(model, samplingFlags(flags));
  let drafter: Drafter | undefined;
  if (draft === undefined) drafter = chooseDrafter(model);
  else if (draft === 'lookup') drafter = lookupDrafter();
  else if (usesHead) drafter = mtpDrafter({ depth: draftDepth });
  else if (isSource) drafter = modelDrafter(await loader.load(draft));
  return {
    model,
    options: { maxTokens, stop, sampler, drafter, window: typeof window === 'number' ? { size: window } : window },
  };
}

function samplerFor(model: Model, given: SamplerOptions): SharedOptions['sampler'] {
  const recommended = model.info.sampling;
  const cutsOff = ({ topK, topP, minP }: SamplerOptions): boolean =>
    [topK, topP, minP].some((each) => each !== undefined);
  const asksToSample = given.seed !== undefined || cutsOff(given);
  let { temperature = recommended.temperature ?? Number(cutsOff(recommended)) } = given;
  if (given.temperature === undefined && temperature === 0 && asksToSample) temperature = 1;
  // A greedy run has no use for a seed, so it gets a fixed one and its output never varies.
  const seed = given.seed ?? (temperature === 0 ? 0 : undefined);
  return createSampler(samplingFor(model, { ...given, temperature, seed }));
}
