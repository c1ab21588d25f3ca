// npm run bench:warm-start -- [model] [--quantize q8_0] [--rounds n]
// Times a saved session of 4,000 tokens from its files to its next token, with and without its saved cache.
import assert from 'node:assert/strict';
import { createReadStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { createSession, generate, loadSessionCache, restoreSession, saveSessionCache } from '@tokenstep/core';
import type { LoadOptions } from '@tokenstep/core';
import { printTable, seconds, spread } from './statistics';

/** Half a page more than 4,000, since the tokens after the last full page are always evaluated again. */
const TOKENS = 4016;
const UNSHARED = { sharePrefix: false };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { quantize: { type: 'string', default: 'q8_0' }, rounds: { type: 'string', default: '3' } },
});
const [source = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct'] = positionals;
const backend = cpu();
await using model = await backend.load(source, { quantize: values.quantize as LoadOptions['quantize'] });

const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
const [sessionFile, cacheFile] = [join(folder, 'chat.json'), join(folder, 'chat.cache')];
const licence = await readFile(new URL('../LICENSE', import.meta.url), 'utf8');
using original = createSession(model, UNSHARED);
const prompt = model.tokenizer.encode(licence.repeat(24)).slice(0, TOKENS - 1);
await generate(original, { prompt, maxTokens: 1, ignoreEos: true });
await writeFile(sessionFile, JSON.stringify(original.save()));
const savingSeconds = await seconds(() => writeFile(cacheFile, saveSessionCache(original)));

async function reopen(isWarm: boolean): Promise<unknown> {
  using session = restoreSession(model, await readFile(sessionFile), UNSHARED);
  if (isWarm) await loadSessionCache(session, createReadStream(cacheFile, { highWaterMark: 1 << 20 }));
  return (await generate(session, { maxTokens: 1, ignoreEos: true, logprobs: 20 })).logprobs;
}

const [cold, warm]: number[][] = [[], []];
const results: unknown[] = [];
for (let round = 0; round < Number(values.rounds); round++) {
  cold.push(await seconds(async () => results.push(await reopen(false))));
  warm.push(await seconds(async () => results.push(await reopen(true))));
}
for (const result of results) assert.deepEqual(result, results[0]);

const mib = statSync(cacheFile).size / (1 << 20);
rmSync(folder, { recursive: true });
console.log(`${source}, ${backend.isa}, ${backend.threads} threads.`);
console.log(`The cache takes ${mib.toFixed(0)} MiB, and saving it took ${savingSeconds.toFixed(2)} seconds.`);
const ratios = cold.map((time, round) => time / warm[round]);
printTable(['Without, seconds', 'With, seconds', 'Ratio'], [[spread(cold, 2), spread(warm, 2), spread(ratios, 1)]]);
