import type { Model } from '../contract/model';
import type { PhaseRecorder } from '../contract/phases';
import type { SequenceOptions } from '../contract/scheduling';
import { checkTokens, type Token } from '../contract/token';
import { checkSampler, drawSeed } from '../contract/sampler';
import { signalSettings, type SignalOptions } from '../decoding/signals';
import { checkChoice, checkInteger, invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import { healPrompt } from '../text/healing';
import { checkPhrases } from '../text/stop-matcher';
import { ContextWindow } from './context-window';
import { GENERATE_OPTIONS, type GenerateOptions } from './options';
import { encodePrompt, type Prompt } from './prompt';
import type { RemovedToken } from './token-log';

const SAMPLING_SETTINGS = [
  'temperature',
  'topK',
  'topP',
  'minP',
  'repeatPenalty',
  'frequencyPenalty',
  'presencePenalty',
];

/** A generation's options, checked and worked out before anything is computed. */
export interface Request<State> {
  readonly model: Model;
  readonly options: GenerateOptions<State>;
  readonly window: ContextWindow;
  readonly prompt: Prompt;
  /** Set if token healing took a token off the prompt. */
  readonly removed?: RemovedToken;
  /** The most tokens to generate. */
  readonly limit: number;
  readonly stops: readonly string[];
  readonly stopTokens: readonly Token[];
  readonly resume: readonly Token[];
  readonly seed?: number;
  /** Set if they are wanted, by the caller or by hooks. */
  readonly signals?: SignalOptions;
  readonly scheduling: SequenceOptions;
}

/** @param fixedTokens - How many tokens at the start of the prompt token healing may not remove. */
export async function readRequest<State>(
  model: Model,
  options: GenerateOptions<State>,
  recorder: PhaseRecorder,
  fixedTokens = 0,
): Promise<Request<State>> {
  const { vocabSize, contextLength } = model.info;
  const {
    maxTokens = Infinity,
    minTokens = 0,
    tokenHealing = false,
    sampler,
    stop = [],
    priority,
    cacheKey,
    sharePrefix,
  } = options;
  refuseMisplaced(options, SAMPLING_SETTINGS, 'pass sampler: createSampler({ ... })');
  refuseMisplaced(options, ['observers'], 'pass telemetry: createTelemetry({ observers })');
  checkOptionNames('generate', options, GENERATE_OPTIONS);
  if (sampler !== undefined) checkSampler(sampler);
  if (!options.keepPartial) options.signal?.throwIfAborted();
  if (maxTokens !== Infinity) checkInteger('maxTokens', maxTokens, 0);
  checkInteger('minTokens', minTokens, 0);
  checkChoice('tokenHealing', tokenHealing, [true, false]);
  if (options.seed !== undefined) checkInteger('seed', options.seed, 0, Number.MAX_SAFE_INTEGER);
  const stops = typeof stop === 'string' ? [stop] : stop;
  checkPhrases('stop', stops);
  checkPhrases('bannedPhrases', options.bannedPhrases ?? []);
  const stopTokens = [
    ...(options.ignoreEos ? [] : model.info.stopTokens),
    ...checkTokens(options.stopTokens ?? [], vocabSize),
  ];

  const window = new ContextWindow(contextLength, options.window);
  const whole = await recorder.time(
    'tokenize',
    ({ tokens }: Prompt) => tokens.length,
    () => encodePrompt(model, options.keepPartial ? { ...options, signal: undefined } : options),
  );
  const heals = tokenHealing && whole.tokens.length > fixedTokens;
  const { prompt, removed } = heals ? await heal(model, whole, stopTokens) : { prompt: whole, removed: undefined };
  const limit = Math.min(maxTokens, window.room(prompt.tokens.length));
  const resume = checkTokens(options.resume ?? [], vocabSize);
  if (resume.length > limit)
    throw invalidArgument('resume.length', `at most the ${limit} tokens that may be generated`, resume.length);
  return {
    model,
    options,
    window,
    prompt,
    removed,
    limit,
    stops,
    resume,
    stopTokens,
    seed: sampler && (options.seed ?? sampler.seed ?? drawSeed()),
    signals: signalSettings(options.signals || Boolean(options.hooks?.length)),
    scheduling: { priority, cacheKey, sharePrefix },
  };
}

async function heal(
  model: Model,
  whole: Prompt,
  stopTokens: readonly Token[],
): Promise<{ prompt: Prompt; removed?: RemovedToken }> {
  const { prompt: tokens, removed: token, allowed } = await healPrompt(model, whole.tokens, { stopTokens });
  if (token === undefined || allowed === undefined) return { prompt: whole };
  return { prompt: { ...whole, tokens }, removed: { token, allowed, bytes: model.tokenizer.tokenBytes(token).length } };
}

/** Other SDKs take these options in this place, and ignoring one would quietly give another result. */
export function refuseMisplaced(options: object, names: readonly string[], remedy: string): void {
  const name = names.find((each) => (options as Record<string, unknown>)[each] !== undefined);
  if (name) throw new TokenstepError('INVALID_ARGUMENT', `${name} is not an option of this call: ${remedy}.`);
}
