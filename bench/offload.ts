// npm run bench:offload -- [--cgroup folder --llama-bench path] [--rounds n]
// Times a model that is three times its memory. Linux only. docs/large-models.md says how to make the cgroup.
import { execFileSync } from 'node:child_process';
import { constants, existsSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import type { WeightReads } from '@tokenstep/core';
import { SKEWED_EXPERTS } from './shapes';
import { printTable, seconds, spread } from './statistics';
import { writeShape } from './write-shape';

type Timed = WeightReads & { readonly seconds: number };
interface Run {
  readonly loadSeconds: number;
  readonly decode: Timed;
  readonly prefill: Timed;
  readonly peakBytes: number;
}

/** Node's types leave it out. */
declare const WebAssembly: { Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer } };

const [BUDGET, DECODED, PREFILLED] = [2 * 2 ** 30, 64, 256];
/** One matrix of one expert. */
const READ_BYTES = 216 * 4096;

const { values } = parseArgs({
  options: { cgroup: { type: 'string' }, 'llama-bench': { type: 'string' }, rounds: { type: 'string', default: '3' } },
});
const pathOf = (name: string): string => fileURLToPath(new URL(name, import.meta.url));
const file = pathOf('models/large/skewed-experts.gguf');
if (!existsSync(file)) await writeShape('large/skewed-experts', SKEWED_EXPERTS);

/** Runs a program in the cgroup, with none of the file in the page cache, where it would count against no cap. */
function capped(...command: string[]): string {
  execFileSync('dd', [`if=${file}`, 'count=0', 'iflag=nocache'], { stdio: 'pipe' });
  const enter = ['sh', '-c', 'echo $$ > "$0/cgroup.procs" && exec "$@"'];
  const [program, ...flags] = values.cgroup ? [...enter, values.cgroup, ...command] : command;
  return execFileSync(program, flags, { encoding: 'utf8', stdio: 'pipe' });
}

function ours(seed: number): Run {
  const numbers = [BUDGET, DECODED, seed].map(String);
  return JSON.parse(capped(process.execPath, pathOf('offload-run.mjs'), file, ...numbers)) as Run;
}

/** The second of two decodes, and then a prefill. To repack the weights it would have to hold them all. */
function llamaCpp(program: string): { decode: number; prefill: number } {
  const flags = ['-m', file, '-t', String(cpu().threads), '-fa', '1', '--load-mode', 'mmap', '--repack', '0'];
  const last = (...work: number[]): number => {
    const [rows, decoded, repetitions] = work.map(String);
    const output = capped(program, ...flags, '--no-warmup', '-o', 'json', '-p', rows, '-n', decoded, '-r', repetitions);
    return (JSON.parse(output) as { samples_ts: number[] }[])[0].samples_ts.at(-1) ?? NaN;
  };
  return { decode: last(0, DECODED, 2), prefill: last(PREFILLED, 0, 2) };
}

/** Bytes a second, in direct reads of an expert's size from all over the file, four at a time. */
async function diskSpeed(): Promise<number> {
  const [readers, reads] = [4, 1000];
  const places = Math.floor(statSync(file).size / READ_BYTES);
  await using handle = await open(file, constants.O_RDONLY | constants.O_DIRECT);
  async function readMany(): Promise<void> {
    // A direct read needs memory that starts on a page.
    const bytes = new Uint8Array(new WebAssembly.Memory({ initial: 16 }).buffer);
    for (let read = 0; read < reads; read++)
      await handle.read(bytes, 0, READ_BYTES, Math.floor(Math.random() * places) * READ_BYTES);
  }
  return (readers * reads * READ_BYTES) / (await seconds(() => Promise.all(Array.from({ length: readers }, readMany))));
}

const figures = new Map<string, { digits: number; values: number[] }>();
function note(name: string, digits: number, value: number): void {
  figures.set(name, { digits, values: [...(figures.get(name)?.values ?? []), value] });
}

execFileSync('sync', [file]);
// This load finds the checksums, if no earlier one has.
console.error(`The first load took ${ours(99).loadSeconds.toFixed(1)} seconds.`);
for (let round = 1; round <= Number(values.rounds); round++) {
  // A shared disk swings, so it is measured on both sides of our turn.
  const before = await diskSpeed();
  const { loadSeconds, decode, prefill, peakBytes } = ours(round);
  const disk = (before + (await diskSpeed())) / 2;
  note('The disk, GB/s', 2, disk / 1e9);
  note('A later load, seconds', 2, loadSeconds);
  note('Peak resident memory, over the budget', 3, peakBytes / BUDGET);
  note('Decode, tokens a second', 1, DECODED / decode.seconds);
  note('Its share of hits', 2, decode.hits / (decode.hits + decode.misses));
  note('Its share of time spent waiting', 2, decode.waitMs / 1000 / decode.seconds);
  note(
    "Its share of what the misses and the disk's speed allow",
    2,
    (decode.misses * READ_BYTES) / disk / decode.seconds,
  );
  note(`Prefill of ${PREFILLED}, tokens a second`, 1, PREFILLED / prefill.seconds);
  note("The prefill's share of time spent waiting", 2, prefill.waitMs / 1000 / prefill.seconds);
  if (!values['llama-bench']) continue;
  const peer = llamaCpp(values['llama-bench']);
  note('Decode over llama.cpp', 2, DECODED / decode.seconds / peer.decode);
  note('Prefill over llama.cpp', 2, PREFILLED / prefill.seconds / peer.prefill);
}
console.log(`The file has ${(statSync(file).size / 2 ** 30).toFixed(2)} GiB, and the budget is ${BUDGET / 2 ** 30}.`);
printTable(
  ['Measure', 'Median and range'],
  [...figures].map(([name, figure]) => [name, spread(figure.values, figure.digits)]),
);
