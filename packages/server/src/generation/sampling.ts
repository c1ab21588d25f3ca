import { samplingFor } from '@tokenstep/chat';
import type { Model, Token } from '@tokenstep/core';
import { penalties, type SamplerOptions } from '@tokenstep/sampler';
import { invalidValue } from '../api-error';
import type { SharedBody } from '../request/fields';
import { findBreakers } from './breakers';
import type { Job } from './job';

/** What the request asks for. The rest comes from the server's defaults, and then from the model's makers. */
export async function readSampling(job: Job): Promise<SamplerOptions> {
  const { body, model, service } = job;
  const biases = Object.entries(body.logit_bias ?? {}).map(([token, bias]) => [Number(token), bias] as const);
  checkKnown(
    model,
    'logit_bias',
    biases.map(([token]) => token),
  );
  checkKnown(model, 'allowed_token_ids', body.allowed_token_ids);
  checkKnown(model, 'stop_token_ids', body.stop_token_ids);

  const asked: SamplerOptions = {
    seed: body.seed,
    temperature: body.temperature,
    topP: body.top_p,
    topK: body.top_k && Math.max(body.top_k, 0),
    minP: body.min_p,
    typicalP: body.typical_p,
    topNSigma: body.top_n_sigma && Math.max(body.top_n_sigma, 0),
    logitBias: biases.length > 0 ? new Map(biases) : undefined,
    allowedTokens: body.allowed_token_ids && [...new Set(body.allowed_token_ids)],
    noRepeatNgram: body.no_repeat_ngram_size,
    frequencyPenalty: body.frequency_penalty,
    presencePenalty: body.presence_penalty,
    repeatPenalty: body.repetition_penalty ?? body.repeat_penalty,
    penaltyLastN: spanOf(body.repeat_last_n),
  };
  const given = Object.entries<unknown>({ ...asked }).filter(([, value]) => value !== undefined);
  const options: SamplerOptions = { ...service.sampling, ...Object.fromEntries(given) };
  // Each of these has one parameter that turns it on or off, whatever the server's default is.
  if (body.dry_multiplier !== undefined) options.dry = await readDry(job);
  if (body.xtc_probability !== undefined) options.xtc = readXtc(body);
  if (body.mirostat !== undefined) options.mirostat = readMirostat(body);
  return samplingFor(model, withPenaltiesApart(options));
}

/** OpenAI's two penalties count only what was generated. The repetition penalty, as in transformers, sees the prompt. */
function withPenaltiesApart(options: SamplerOptions): SamplerOptions {
  const { repeatPenalty: repeat, penaltyLastN: lastN, processors = [] } = options;
  return {
    penalizePrompt: false,
    ...options,
    repeatPenalty: repeat === undefined ? undefined : 1,
    processors: (repeat ?? 1) === 1 ? processors : [penalties({ repeat, lastN }), ...processors],
  };
}

async function readDry({ body, model, signal }: Job): Promise<SamplerOptions['dry']> {
  if (!body.dry_multiplier) return undefined;
  return {
    multiplier: body.dry_multiplier,
    base: body.dry_base,
    allowedLength: body.dry_allowed_length,
    lastN: spanOf(body.dry_penalty_last_n),
    breakers: await findBreakers(model, body.dry_sequence_breakers, signal),
  };
}

function readXtc({ xtc_probability: probability, xtc_threshold: threshold }: SharedBody): SamplerOptions['xtc'] {
  return probability ? { probability, threshold } : undefined;
}

function readMirostat({ mirostat, mirostat_tau: tau, mirostat_eta: eta }: SharedBody): SamplerOptions['mirostat'] {
  return mirostat ? { tau, eta } : undefined;
}

/** llama.cpp's clients write -1 for the whole history. */
function spanOf(lastN: number | undefined): number | undefined {
  return lastN === -1 ? Infinity : lastN;
}

export function checkKnown({ info }: Model, param: string, tokens: readonly Token[] = []): void {
  if (tokens.every((token) => token < info.vocabSize)) return;
  throw invalidValue(param, `names a token that the model lacks: use 0 to ${info.vocabSize - 1}`);
}
