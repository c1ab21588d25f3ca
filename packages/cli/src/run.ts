import { stream, type GenerateResult } from '@tokenstep/core';
import type { Command } from 'commander';
import { integer } from './flags';
import { readPrompt } from './input';
import { load, modelCommand, type ModelFlags } from './model';

interface RunFlags extends ModelFlags {
  maxTokens?: number;
  raw?: boolean;
  json?: boolean;
}

export function runCommand(): Command {
  return modelCommand('run')
    .description('answer a prompt, or continue it if the model has no chat template')
    .argument('[prompt]', 'default: standard input')
    .option('--max-tokens <n>', 'the most tokens to generate (default: until the model stops)', integer(0))
    .option('--raw', 'continue the prompt as it is, with no chat template')
    .option('--json', 'print one JSON object at the end, and no text before it')
    .action(run);
}

async function run(source: string, argument: string | undefined, flags: RunFlags): Promise<void> {
  const text = await readPrompt(argument);
  await using model = (await load(source, flags)).model;
  const isChat = model.tokenizer.hasChatTemplate && !flags.raw;
  // Whoever writes a raw prompt writes its special tokens too.
  const input = isChat
    ? { messages: [{ role: 'user', content: text }] }
    : { prompt: model.tokenizer.encode(text, { parseSpecial: true }) };

  const started = performance.now();
  let firstToken: number | undefined;
  for await (const { text: piece, result } of stream(model, { ...input, maxTokens: flags.maxTokens })) {
    firstToken ??= performance.now();
    if (!flags.json) process.stdout.write(piece);
    if (!result) continue;
    const speed = measureSpeed(result, firstToken - started, performance.now() - firstToken);
    if (flags.json) console.log(JSON.stringify({ ...result, speed }));
    else if (!result.text.endsWith('\n')) process.stdout.write('\n');
    console.error(summary(result, speed));
  }
}

/** Tokens a second, where there was anything to time. */
interface Speed {
  prefill?: number;
  decode?: number;
}

function measureSpeed({ usage, finishReason }: GenerateResult, prefillMs: number, decodeMs: number): Speed {
  // The prefill chooses the first token, and each later one takes a step, a stop token included.
  const chosen = usage.completionTokens + (finishReason === 'stop' ? 1 : 0);
  return {
    prefill: chosen > 0 ? (1000 * usage.promptTokens) / prefillMs : undefined,
    decode: chosen > 1 ? (1000 * (chosen - 1)) / decodeMs : undefined,
  };
}

function summary({ usage, finishReason }: GenerateResult, { prefill, decode }: Speed): string {
  const rate = (speed?: number): string => (speed === undefined ? '' : ` at ${speed.toFixed(1)} tokens/s`);
  return `prompt: ${usage.promptTokens} tokens${rate(prefill)}; answer: ${usage.completionTokens} tokens${rate(decode)}; finish: ${finishReason}`;
}
