import { existsSync, readdirSync, readFileSync, truncateSync } from 'node:fs';
import { cpu, supportedIsas, type Isa } from '@tokenstep/backend-cpu';
import { generate, type LoadProgress } from '@tokenstep/core';
import { afterEach, expect, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { defaultThreads } from '../src/threads';

const TINY = fixture('tiny/llama.gguf');

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{}, 8],
  [{ '/proc/self/cgroup': '0::/\n', '/sys/fs/cgroup/cpu.max': 'max 100000\n' }, 8],
  [{ '/proc/self/cgroup': '0::/\n', '/sys/fs/cgroup/cpu.max': '250000 100000\n' }, 2],
  [{ '/proc/self/cgroup': '0::/\n', '/sys/fs/cgroup/cpu.max': '50000 100000\n' }, 1],
  [
    {
      '/proc/self/cgroup': '0::/a/b\n',
      '/sys/fs/cgroup/a/cpu.max': '300000 100000',
      '/sys/fs/cgroup/a/b/cpu.max': '1600000 100000',
    },
    3,
  ],
  [
    {
      '/proc/self/cgroup': '4:cpu,cpuacct:/docker/1\n',
      '/sys/fs/cgroup/cpu/cpu.cfs_quota_us': '400000\n',
      '/sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000\n',
    },
    4,
  ],
  [
    {
      '/proc/self/cgroup': '4:cpu:/\n',
      '/sys/fs/cgroup/cpu/cpu.cfs_quota_us': '-1\n',
      '/sys/fs/cgroup/cpu/cpu.cfs_period_us': '100000\n',
    },
    8,
  ],
])('with %j, eight processors give %i threads', (files: Record<string, string>, threads) => {
  expect(defaultThreads((path) => files[path], 8)).toBe(threads);
});

test.each([
  ['0-7', 4],
  ['0-1,4-5', 2],
  ['0,1,2', 3],
  ['0-63', 4],
])('of four cores with two threads each, the processors %s are %i cores', (allowed, cores) => {
  const files: Record<string, string> = { '/proc/self/status': `Cpus_allowed:\tff\nCpus_allowed_list:\t${allowed}\n` };
  for (let cpu = 0; cpu < 8; cpu++)
    files[`/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`] = `${cpu % 4},${(cpu % 4) + 4}\n`;
  expect(defaultThreads((path) => files[path], 8)).toBe(cores);
});

test('TOKENSTEP_ISA forces a build, and bad options are named', async () => {
  vi.stubEnv('TOKENSTEP_ISA', 'scalar');
  expect(cpu().isa).toBe('scalar');
  await expectError(() => cpu({ isa: 'mmx' as Isa }), 'BACKEND_UNAVAILABLE', /'mmx'.*scalar/);
  await expectError(() => cpu({ threads: 0 }), 'INVALID_ARGUMENT', /threads.*1 to 1024.*0/);
});

test.skipIf(!existsSync('/proc/self/task'))(
  "a backend's models share one pool, which ends with the last of them",
  async () => {
    const threads = () => readdirSync('/proc/self/task').length;
    const backend = cpu({ threads: 20 });
    const first = await backend.load(TINY);
    const withOne = threads();
    const second = await backend.load(TINY);
    expect(threads()).toBeLessThan(withOne + 10);
    const [a, b] = await Promise.all([first, second].map((model) => generate(model, { prompt: 'a', maxTokens: 8 })));
    expect(a).toEqual(b);
    await Promise.all([first.dispose(), second.dispose()]);
    await expect.poll(threads).toBeLessThan(withOne - 15);
    await using again = await backend.load(TINY);
    expect(await generate(again, { prompt: 'a', maxTokens: 8 })).toEqual(a);
  },
);

test('a load reports progress and can be aborted', async () => {
  const progress: LoadProgress[] = [];
  await using model = await cpu().load(TINY, { onProgress: (event) => progress.push(event) });
  expect(progress.at(-1)).toMatchObject({
    stage: 'load',
    bytes: model.info.weightBytes,
    totalBytes: model.info.weightBytes,
  });
  const controller = new AbortController();
  await expect(cpu().load(TINY, { signal: controller.signal, onProgress: () => controller.abort('why') })).rejects.toBe(
    'why',
  );
});

test('a file that shrinks during the load is an error', async () => {
  const path = scratchFile('a.gguf', readFileSync(TINY));
  await expectError(
    cpu().load(path, { onProgress: () => truncateSync(path, 100) }),
    'INVALID_MODEL',
    'changed while the model was being read',
  );
});

test('a NaN weight is an error, at load if it is to be quantised and else when a token is chosen', async () => {
  const gguf = await tinyGguf('llama');
  gguf.tensors.find(({ name }) => name === 'blk.0.ffn_up.weight')?.bytes.writeUInt16LE(0x7e00);
  const path = scratchFile('a.gguf', encodeGguf(gguf));
  await expectError(cpu().load(path, { quantize: 'q8_0' }), 'INVALID_MODEL', 'blk.0.ffn_up.weight holds NaN');
  await using model = await cpu().load(path);
  await expectError(generate(model, { prompt: 'a' }), 'INVALID_LOGITS');
});

test('the fingerprint follows every weight, the quantisation and the tokenizer, and not the path', async () => {
  const fingerprint = async (bytes: Uint8Array, quantize?: 'q8_0') => {
    await using model = await cpu().load(scratchFile('a.gguf', bytes), { quantize });
    return model.info.fingerprint;
  };
  const [weight, tokenizer] = [await tinyGguf('llama'), await tinyGguf('llama')];
  weight.tensors[weight.tensors.length >> 1].bytes[77] ^= 1;
  (tokenizer.metadata['tokenizer.ggml.merges'] as string[]).pop();
  const plain = await fingerprint(readFileSync(TINY));
  expect(await fingerprint(encodeGguf(await tinyGguf('llama')))).toBe(plain);
  const others = [
    await fingerprint(readFileSync(TINY), 'q8_0'),
    await fingerprint(encodeGguf(weight)),
    await fingerprint(encodeGguf(tokenizer)),
  ];
  expect(new Set([plain, ...others]).size).toBe(4);
});

test.runIf(process.platform === 'linux')('the instruction sets are those that Linux reports', () => {
  const flags = /^(?:flags|Features)\s*:(.*)/m.exec(readFileSync('/proc/cpuinfo', 'utf8'))?.[1].split(' ') ?? [];
  const needs = {
    scalar: [],
    avx2: ['avx2', 'fma', 'f16c'],
    avxvnni: ['avx2', 'avx_vnni'],
    avx512bw: ['avx512f', 'avx512bw', 'avx512dq', 'avx512vl'],
    avx512: ['avx512f', 'avx512bw', 'avx512dq', 'avx512vl', 'avx512_vnni'],
    neon: ['asimddp'],
    i8mm: ['asimddp', 'i8mm'],
  };
  const expected = Object.entries(needs).filter(([, names]) => names.every((name) => flags.includes(name)));
  expect(supportedIsas()).toEqual(expected.map(([isa]) => isa));
});
