// npm run bench:server -- <model.gguf> [--llama-server path] [--threads n] [--slots 1,8,32] [--rounds n] [--tokens n]
// Loads `tokenstep serve` and llama-server in turns, on the same file and threads, with one client for each slot.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { cpus } from 'node:os';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { cpu } from '@tokenstep/backend-cpu';
import OpenAI from 'openai';
import { printTable, seconds, spread } from './statistics';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'llama-server': { type: 'string' },
    threads: { type: 'string', default: String(cpu().threads) },
    slots: { type: 'string', default: '1,8,32' },
    rounds: { type: 'string', default: '3' },
    tokens: { type: 'string', default: '64' },
  },
});
if (positionals.length !== 1) {
  console.error('Give a GGUF file: npm run bench:server -- model.gguf. bench/make-gguf.sh makes some.');
  process.exit(1);
}
const [file] = positionals;
const { threads, 'llama-server': peer } = values;
const maxTokens = Number(values.tokens);
const questions = readFileSync(new URL('prompts/chat.txt', import.meta.url), 'utf8')
  .trim()
  .split('\n');
const BIN = fileURLToPath(new URL('../packages/cli/bin/tokenstep.js', import.meta.url));

interface Server extends AsyncDisposable {
  readonly client: OpenAI;
}

/** Starts a server on a free port of loopback, and waits until it is ready. */
async function start(command: string, args: string[]): Promise<Server> {
  const probe = createServer();
  await once(probe.listen(0, '127.0.0.1'), 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  const child = spawn(command, [...args, '--host', '127.0.0.1', '--port', String(port)], { stdio: 'ignore' });
  await once(child, 'spawn');
  const exited = once(child, 'exit');
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (child.exitCode !== null || child.signalCode) throw new Error(`This failed: ${child.spawnargs.join(' ')}`);
    await sleep(100);
  }
  return {
    client: new OpenAI({ baseURL: `${url}/v1`, apiKey: 'none', maxRetries: 0 }),
    async [Symbol.asyncDispose]() {
      child.kill();
      await exited;
    },
  };
}

/** Gives the milliseconds to the first text. Each prompt begins with its own number, so no cache holds much of it. */
async function ask({ client }: Server, id: number, tokens: number): Promise<number> {
  const messages = [
    { role: 'system' as const, content: `${id}. You are a helpful assistant, who answers at length.` },
    { role: 'user' as const, content: questions[id % questions.length] },
  ];
  // The two have different defaults for truncation, so all of it is spelled out.
  const sampling = { seed: id, temperature: 0.8, top_k: 40, top_p: 0.95, min_p: 0.05, ignore_eos: true };
  const streaming = { stream: true as const, stream_options: { include_usage: true } };
  const started = performance.now();
  let [firstMs, generated] = [Infinity, 0];
  const body = { model: basename(file), messages, max_tokens: tokens, ...sampling, ...streaming };
  for await (const { choices, usage } of await client.chat.completions.create(body)) {
    if (choices.at(0)?.delta.content) firstMs = Math.min(firstMs, performance.now() - started);
    generated = usage?.completion_tokens ?? generated;
  }
  if (generated !== tokens) throw new Error(`An answer has ${generated} tokens, and ${tokens} were asked for.`);
  return firstMs;
}

interface Round {
  /** Generated tokens a second, over all clients, with the time of the prompts included. */
  readonly throughput: number;
  /** The mean over the clients, who all ask at once. */
  readonly firstMs: number;
}

async function load(server: Server, clients: number, firstId: number): Promise<Round> {
  let firsts: number[] = [];
  const elapsed = await seconds(async () => {
    firsts = await Promise.all(Array.from({ length: clients }, (_, index) => ask(server, firstId + index, maxTokens)));
  });
  return { throughput: (clients * maxTokens) / elapsed, firstMs: firsts.reduce((sum, ms) => sum + ms) / clients };
}

async function compare(slots: number): Promise<string[]> {
  await using ours = await start(process.execPath, [
    BIN,
    'serve',
    file,
    '--threads',
    threads,
    '--max-queue',
    `${slots}`,
  ]);
  const context = String(slots * (maxTokens + 192));
  await using theirs = peer
    ? await start(peer, ['-m', file, '-t', threads, '-np', `${slots}`, '-c', context])
    : undefined;
  const servers = theirs ? [ours, theirs] : [ours];
  for (const server of servers) await ask(server, 0, 16);
  const rounds = servers.map((): Round[] => []);
  for (let round = 0; round < Number(values.rounds); round++) {
    for (let turn = 0; turn < servers.length; turn++) {
      const index = (round + turn) % servers.length;
      rounds[index].push(await load(servers[index], slots, 1 + round * slots));
    }
  }
  const speeds = rounds.map((each) => each.map(({ throughput }) => throughput));
  const waits = rounds.map((each) => each.map(({ firstMs }) => firstMs));
  const ratios = speeds.slice(1).map((each) => each.map((speed, round) => speeds[0][round] / speed));
  const cells = (columns: number[][], digits: number): string[] => columns.map((column) => spread(column, digits));
  return [String(slots), ...cells(speeds, 0), ...cells(ratios, 2), ...cells(waits, 0)];
}

console.log(`${cpus()[0].model}, ${threads} threads, ${basename(file)}, ${maxTokens} tokens, ${values.rounds} rounds`);
const rows: string[][] = [];
for (const slots of values.slots.split(',')) rows.push(await compare(Number(slots)));
const names = peer ? ['tokenstep', 'llama-server'] : ['tokenstep'];
const header = [...names.map((name) => `${name}, tokens/s`), ...(peer ? ['Ratio'] : [])];
printTable(['Slots', ...header, ...names.map((name) => `${name}, first token ms`)], rows);
