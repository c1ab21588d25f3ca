import { greedyToken, type Drafter, type Model, type Sampler } from '@tokenstep/core';
import { reply, scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { createTelemetry, createTrace, type Observer, type Profile, type TelemetryOptions } from '@tokenstep/telemetry';

/**
 * A model that answers "hello" to a prompt that ends in "?", on a clock that only its parts move: 10 ms for a batch of
 * up to 8 rows, 3 to encode, 1 to sample, 2 to draft, and 0.25 to decode a token.
 */
export async function rig(options: ScriptedOptions & Partial<TelemetryOptions> = {}) {
  let now = 1000;
  const tick = (ms: number) => void (now += ms);
  const clock = () => now;
  let batches = 0;
  const failing = new Set<number>();
  const backend = scriptedBackend({
    script: reply('hello', '?'),
    batchRows: 8,
    ...options,
    async onBatch(batch) {
      tick(10);
      await options.onBatch?.(batch);
      if (failing.has(++batches)) throw new Error('injected');
    },
  });
  const plain = await backend.load('any', { scheduler: { clock } });
  const { tokenizer } = plain;
  const model: Model = {
    ...plain,
    tokenizer: {
      ...tokenizer,
      encode: (text) => (tick(3), tokenizer.encode(text)),
      tokenBytes: (token, how) => (tick(0.25), tokenizer.tokenBytes(token, how)),
    },
  };
  const sampler: Sampler = { seed: 7, sample: (logits) => (tick(1), greedyToken(logits)) };
  /** Gives each of `guesses` in turn. */
  const drafter = (...guesses: string[]): Drafter => ({
    name: 'listed',
    draft: () => (tick(2), tokenizer.encode(guesses.shift() ?? '')),
  });
  const trace = createTrace();
  const profiles: Profile[] = [];
  const observers: Observer[] = [...(options.observers ?? []), trace, { onProfile: (each) => profiles.push(each) }];
  const { requestId, sessionId, modelName, includeContent, onError } = options;
  const telemetry = createTelemetry({ clock, requestId, sessionId, modelName, includeContent, onError, observers });
  return { model, tick, failing, sampler, drafter, trace, profiles, telemetry };
}

/** Each phase as its time, its calls and its tokens, completed of attempted, with a + if progress is unknown. */
export function phasesOf({ phases }: Profile) {
  return Object.fromEntries(
    Object.entries(phases).map(([phase, each]) => [
      phase,
      `${each.ms} ms, ${each.callsCompleted}/${each.callsAttempted} calls, ` +
        `${each.tokensCompleted}${each.isProgressUnknown ? '+' : ''}/${each.tokensAttempted} tokens`,
    ]),
  );
}
