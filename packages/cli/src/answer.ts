import { generate, type GenerateOptions, type GenerateResult, type Model, type Session } from '@tokenstep/core';
import type { SamplerState } from '@tokenstep/sampler';

/** Tokens a second, where there was anything to time. */
interface Speed {
  prefill?: number;
  decode?: number;
}

/** Generates onto standard output, as text while it comes or as JSON at the end, and sums it up on standard error. */
export async function answer(
  target: Model | Session,
  options: GenerateOptions<SamplerState>,
  asJson = false,
): Promise<GenerateResult> {
  const started = performance.now();
  let firstChunk: number | undefined;
  let isLineOpen = false;
  const onChunk = ({ text }: { text: string }): void => {
    firstChunk ??= performance.now();
    if (asJson || text === '') return;
    process.stdout.write(text);
    isLineOpen = !text.endsWith('\n');
  };
  const result = await generate(target, { ...options, onChunk }).finally(
    () => isLineOpen && process.stdout.write('\n'),
  );
  const speed = measureSpeed(result, (firstChunk ?? started) - started, performance.now() - (firstChunk ?? started));
  if (asJson) console.log(JSON.stringify({ ...result, speed }));
  console.error(summary(result, speed, options.sampler?.seed === undefined));
  return result;
}

function measureSpeed({ usage, stoppedBy }: GenerateResult, prefillMs: number, decodeMs: number): Speed {
  // The prefill chooses the first token, and decoding the rest, a stop token included.
  const chosen = usage.completionTokens + Number(typeof stoppedBy === 'number');
  return {
    prefill: chosen > 0 ? (1000 * (usage.promptTokens - usage.reusedTokens)) / prefillMs : undefined,
    decode: chosen > 1 ? (1000 * (chosen - 1)) / decodeMs : undefined,
  };
}

function summary(
  { usage, finishReason, seed, speculation }: GenerateResult,
  speed: Speed,
  isSeedDrawn: boolean,
): string {
  const rate = (value?: number): string => (value === undefined ? '' : ` at ${value.toFixed(1)} tokens/s`);
  const parts = [
    `prompt: ${usage.promptTokens} tokens${usage.reusedTokens > 0 ? ` (${usage.reusedTokens} reused)` : ''}${rate(speed.prefill)}`,
    `answer: ${usage.completionTokens} tokens${rate(speed.decode)}`,
    usage.droppedTokens > 0 && `dropped: ${usage.droppedTokens} tokens`,
    usage.droppedMessages > 0 && `dropped: ${usage.droppedMessages} messages`,
    speculation && `draft: ${speculation.accepted} of ${speculation.drafted} accepted`,
    speculation?.error && `drafter failed: ${speculation.error.message}`,
    isSeedDrawn && `seed: ${String(seed)}`,
    `finish: ${finishReason}`,
  ];
  return parts.filter(Boolean).join('; ');
}
