// llama.cpp's method, so that the figures compare: the text is cut into chunks that are evaluated apart, and only the
// second half of each is scored, where a token has some context.
import { exp, TokenstepError, type Model, type Token } from '@tokenstep/core';
import { checkedBest, checkInteger } from '@tokenstep/core/authoring';
import type { Command } from 'commander';
import { integer } from './flags';
import { readTextFile } from './input';
import { Loader, modelCommand, type ModelFlags } from './model';

interface PerplexityFlags extends ModelFlags {
  context?: number;
  chunks?: number;
  json?: boolean;
}

/** The rows of logits that are held at once. */
const STEP_ROWS = 64;
const MIN_CONTEXT = 6;

export function perplexityCommand(): Command {
  return modelCommand('perplexity')
    .description('measure perplexity on a text, as llama-perplexity does')
    .argument('<file>', 'a text file, or - for standard input')
    .option('--context <n>', 'tokens in a chunk (default: 512)', integer(MIN_CONTEXT))
    .option('--chunks <n>', 'the most chunks to score (default: all)', integer(1))
    .option('--json', 'print one JSON object')
    .action(perplexity);
}

async function perplexity(source: string, file: string, flags: PerplexityFlags): Promise<void> {
  const text = await readTextFile(file);
  await using loader = new Loader(flags);
  const model = await loader.load(source);
  const { context = Math.min(512, model.info.contextLength) } = flags;
  checkInteger('--context', context, MIN_CONTEXT, model.info.contextLength);
  const tokens = model.tokenizer.encode(text);
  const chunks = Math.min(flags.chunks ?? Infinity, Math.floor(tokens.length / context));
  if (chunks === 0) {
    throw new TokenstepError(
      'EMPTY_INPUT',
      `${file} has ${tokens.length} tokens, and a chunk takes ${context}: give a longer text, or a smaller --context.`,
    );
  }

  const bos = model.tokenizer.encode('');
  let [count, sum, squares] = [0, 0, 0];
  for (let index = 0; index < chunks; index++) {
    const chunk = [...bos, ...tokens.slice(index * context + bos.length, (index + 1) * context)];
    for await (const loss of losses(model, chunk))
      [count, sum, squares] = [count + 1, sum + loss, squares + loss * loss];
    if (!flags.json) console.error(`chunk ${index + 1} of ${chunks}: ${exp(sum / count).toFixed(4)} so far`);
  }
  const mean = sum / count;
  const value = exp(mean);
  const error = value * Math.sqrt(Math.max(0, squares / count - mean * mean) / (count - 1));
  const line = `perplexity ${value.toFixed(4)} +/- ${error.toFixed(4)} (${count} tokens in ${chunks} x ${context})`;
  console.log(flags.json ? JSON.stringify({ perplexity: value, error, tokens: count, chunks, context }) : line);
}

/** Minus the log-probability of each token after the chunk's middle one. */
async function* losses(model: Model, chunk: readonly Token[]): AsyncIterable<number> {
  using sequence = model.createSequence({ sharePrefix: false });
  const logits = new Float32Array(model.info.vocabSize);
  const middle = chunk.length >> 1;
  await sequence.step(chunk.slice(0, middle), { logits: 'none' });
  for (let first = middle; first < chunk.length - 1; first += STEP_ROWS) {
    sequence.commit();
    const rows = chunk.slice(first, Math.min(first + STEP_ROWS, chunk.length - 1));
    await sequence.step(rows, { logits: 'all', reductions: { logSumExp: true, rows: 'all' } });
    for (const row of rows.keys()) {
      const reductions = sequence.reductions(row);
      checkedBest(reductions.topK[0]);
      yield (reductions.logSumExp as number) - sequence.logits(row, logits)[chunk[first + row + 1]];
    }
  }
}
