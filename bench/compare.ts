// npm run bench -- [model.gguf...] [--work name,...] [--threads n] [--rounds n] [--llama-bench peer]... [--write]
// Times us and our peers in turns, on the same file and threads. By default: all work, on the files in bench/models.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import { ours, type Contender } from './contender';
import { limitMeter } from './limits';
import { LlamaBench } from './llama-bench';
import { loadPeer } from './llama-cpp';
import { describe, publish, type Result } from './results';
import { isTimedOn, WORKS } from './works';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    work: { type: 'string', default: Object.keys(WORKS).join() },
    threads: { type: 'string' },
    rounds: { type: 'string', default: '5' },
    'llama-bench': { type: 'string', multiple: true, default: [] },
    write: { type: 'boolean' },
  },
});

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

function madeFiles(): string[] {
  const folder = fileURLToPath(new URL('models', import.meta.url));
  const names = existsSync(folder) ? readdirSync(folder) : [];
  return names.filter((name) => name.endsWith('.gguf') && !name.includes('F16')).map((name) => join(folder, name));
}

/** Shows that the two do the same work. They round differently, so their texts part at some point. */
async function countAgreed(contenders: readonly Contender[], prompt: readonly number[]): Promise<number> {
  const answers: number[][] = [];
  for (const contender of contenders) {
    await using context = await contender.open(1, 64);
    answers.push(await context.streams[0].greedy(prompt, 8));
  }
  return [...answers[0], NaN].findIndex((token, index) => token !== answers[1][index]);
}

const files = positionals.length > 0 ? positionals : madeFiles();
const [works, rounds] = [values.work.split(','), Number(values.rounds)];
if (files.length === 0) fail('Give a GGUF file: npm run bench -- model.gguf. bench/make-gguf.sh makes some.');
if (!works.every((work) => Object.hasOwn(WORKS, work))) fail(`--work takes some of ${Object.keys(WORKS).join()}.`);
if (!Number.isInteger(rounds) || rounds < 1) fail('--rounds takes a positive integer.');

const backend = cpu({ threads: values.threads ? Number(values.threads) : undefined });
const { threads } = backend;
const machine = `${cpus()[0].model.trim()}, ${backend.isa}, ${threads} threads`;
const measureLimits = limitMeter(threads);
const text = readFileSync(new URL('../LICENSE', import.meta.url), 'utf8').repeat(24);
const results: Result[] = [];

for (const file of files) {
  const [name, limits] = [basename(file, '.gguf').replace('-Instruct', ''), measureLimits()];
  const model = await backend.load(file);
  await using mine = ours(model);
  await using peer = await loadPeer(file, threads);
  const [contenders, tokens] = [[mine, peer], mine.encode(text)];
  if (tokens.join() !== peer.encode(text).join()) fail(`The two tokenizers disagree on ${file}.`);
  console.error(
    `${name}: the first ${await countAgreed(contenders, tokens.slice(0, 16))} of 8 greedy tokens are the same`,
  );

  const given = values['llama-bench'].map((each) => new LlamaBench(each, file, threads));
  if (new Set(given.map((native) => native.name)).size < given.length)
    fail("Give each native peer a name of its own: --llama-bench 'name=path flags'.");
  const natives = given.filter((native) => native.loadsFile());
  for (const native of given) if (!natives.includes(native)) console.error(`  ${native.name} cannot run it`);
  const arena = { file, threads, rounds, model, contenders, natives, tokens };
  for (const work of works.filter((each) => isTimedOn(WORKS[each], name))) {
    console.error(`  ${WORKS[work].title}`);
    const figures = await WORKS[work].measure(arena);
    results.push({ work, file: name, machine, limits, figures, ceiling: await WORKS[work].ceiling?.(arena, limits) });
    if (values.write) await publish(results);
  }
}
console.log(describe(results));
