import type { Model } from '../contract/model';
import type { PhaseRecorder } from '../contract/phases';
import { checkTokens, type Token } from '../contract/token';
import type { Choice } from '../decoding/decoder-types';
import { orAbort } from '../decoding/or-abort';
import type { TokenSignals } from '../decoding/signals';
import { invalidArgument, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';

/** Acts on a generation while it runs. What it throws fails the generation. */
export interface Hook {
  /** Called once, before the prompt is evaluated. Text that it injects follows the prompt. */
  beforePrompt?(event: PromptEvent): HookResult;
  /** Called once, with the first token that is sampled. */
  afterPrefill?(event: TokenEvent): HookResult;
  /** Called with every token that is sampled, a stop token too, before it is emitted. */
  onToken?(event: TokenEvent): HookResult;
}

/** What a hook asks for. Either way, the token just sampled is dropped. */
export interface HookAction {
  /** Ends the generation, with the finish reason `'stop'`. */
  readonly stop?: boolean;
  /** Text or tokens to put into the context, which are neither emitted nor counted as output. */
  readonly inject?: string | ArrayLike<Token>;
}

/** An action, or nothing to let the generation go on. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a hook that only watches needs no `return`
export type HookResult = HookAction | void | Promise<HookAction | void>;

/** What a hook is told before the prompt. */
export interface PromptEvent {
  /** The prompt's tokens. */
  readonly prompt: readonly Token[];
  /** Which completion this is: 0, except in `streamMany`. */
  readonly completion: number;
}

/** What a hook is told of a token that has just been sampled. */
export interface TokenEvent extends PromptEvent {
  /** How many generated tokens come before it. */
  readonly index: number;
  /** The token, and how sure the model was. */
  readonly signals: TokenSignals;
  /** The text that has been released so far. Empty with `collect: false`. */
  readonly text: string;
}

/** Injected text is not output, so `maxTokens` would never end a generation whose hook always injects. */
const MAX_INJECTIONS_IN_A_ROW = 16;

/** One completion's hooks. They are asked in order, and the first that acts has the last word. */
export class Hooks {
  private readonly hooks: readonly Hook[];
  private opening?: Promise<HookAction | undefined>;
  private hasPrefilled = false;
  private injectionsInARow = 0;

  constructor(
    private readonly model: Model,
    private readonly options: { readonly hooks?: readonly (Hook | (() => Hook))[]; readonly signal?: AbortSignal },
    private readonly about: PromptEvent,
    private readonly recorder: PhaseRecorder,
  ) {
    const { hooks = [] } = options;
    const given: unknown = hooks;
    if (!Array.isArray(given)) throw invalidArgument('hooks', 'an array', given);
    this.hooks = hooks.map((hook, index) => checkHook(typeof hook === 'function' ? hook() : hook, index));
  }

  get isEmpty(): boolean {
    return this.hooks.length === 0;
  }

  /** Asks only once, however often it is called. */
  beforePrompt(): Promise<HookAction | undefined> {
    return (this.opening ??= this.ask('beforePrompt', this.about));
  }

  /** Hooks turn signals on, so the choice has them. */
  async onToken({ signals }: Choice<unknown>, index: number, text: string): Promise<HookAction | undefined> {
    const event = { ...this.about, index, signals, text };
    const first = this.hasPrefilled ? undefined : await this.ask('afterPrefill', event);
    this.hasPrefilled = true;
    const action = first ?? (await this.ask('onToken', event));
    this.injectionsInARow = action && !action.stop ? this.injectionsInARow + 1 : 0;
    if (this.injectionsInARow <= MAX_INJECTIONS_IN_A_ROW) return action;
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      `The hooks replaced ${this.injectionsInARow} tokens in a row: let a token through, or stop the generation.`,
    );
  }

  /** The tokens that an action injects. */
  tokensOf(injected: string | ArrayLike<Token>): Token[] {
    const { tokenizer, info } = this.model;
    const encode = (): Token[] =>
      typeof injected === 'string' ? tokenizer.encode(injected, { bos: false }) : checkTokens(injected, info.vocabSize);
    return this.recorder.time('tokenize', (tokens: Token[]) => tokens.length, encode);
  }

  private async ask(moment: keyof Hook, event: PromptEvent): Promise<HookAction | undefined> {
    for (const hook of this.hooks) {
      if (!hook[moment]) continue;
      const call = (): Promise<unknown> =>
        orAbort(Promise.resolve(hook[moment]?.(event as TokenEvent)), this.options.signal);
      const action = checkAction(await this.recorder.time('hooks', Number(moment !== 'beforePrompt'), call), moment);
      if (action) return action;
    }
    return undefined;
  }
}

function checkHook(hook: Hook | null | undefined, index: number): Hook {
  const moments = (['beforePrompt', 'afterPrefill', 'onToken'] as const).map((moment) => typeof hook?.[moment]);
  if (hook && moments.includes('function')) return hook;
  throw invalidArgument(`hooks[${index}]`, 'an object with beforePrompt, afterPrefill or onToken, or make one', hook);
}

/** Undefined for an action that does nothing, such as injecting an empty text. */
function checkAction(result: unknown, moment: keyof Hook): HookAction | undefined {
  if (result === undefined || result === null) return undefined;
  if (typeof result !== 'object') {
    throw invalidArgument(`The result of ${moment}`, '{ stop: true }, { inject: text } or nothing', result);
  }
  checkOptionNames(`The result of ${moment}`, result, { stop: true, inject: true });
  const action: HookAction = result;
  return action.stop || (action.inject ?? '').length !== 0 ? action : undefined;
}
