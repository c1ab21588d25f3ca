import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import { tokenstep } from './tokenstep';

const EMULATOR = fileURLToPath(new URL('../../backend-cuda/test/emulator/use.cjs', import.meta.url));
const emulated = (args: string[], env = {}) =>
  tokenstep(args, '', { NODE_OPTIONS: `--require ${JSON.stringify(EMULATOR)}`, ...env });
const run = (model: string) => [
  'run',
  fixture(`tiny/${model}`),
  'a b c',
  '--raw',
  '--json',
  '--max-tokens',
  '8',
  '--seed',
  '3',
];

test.each([
  [['--check'], '--check is for a GPU: add --backend cuda'],
  [['--device', '1'], '--device is for a GPU: add --backend cuda'],
  [['--backend', 'cuda', '--threads', '2'], '--threads is for the CPU'],
])('%s is refused', (flags, message) => {
  expect(tokenstep([...run('llama'), ...flags])).toMatchObject({ status: 1, stderr: expect.stringContaining(message) });
});

test('without a GPU, --backend cuda says why and doctor still reports', () => {
  const hidden = { CUDA_VISIBLE_DEVICES: '' };
  const { status, stderr } = tokenstep([...run('llama'), '--backend', 'cuda'], '', hidden);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: .*(NVIDIA driver|build:cuda).*\n$/)]);
  expect(tokenstep(['doctor'], '', hidden)).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/cpu +available: [^]*cuda +unavailable: /),
  });
});

describe.runIf(process.platform === 'linux')('under the emulator', () => {
  test.each([
    ['llama', []],
    ['qwen35', ['--check', '--draft', 'mtp']],
  ])("%s %s gives the CPU's tokens", (model, flags) => {
    const { tokens } = JSON.parse(tokenstep(run(model)).stdout);
    expect(tokens).toHaveLength(8);
    expect(JSON.parse(emulated([...run(model), '--backend', 'cuda', ...flags]).stdout).tokens).toEqual(tokens);
  });

  test.each(['cuda=1,cpu=1', 'cpu=1,cuda:0=1', 'cuda,cpu'])("--split %s gives the CPU's tokens", (stages) => {
    const { tokens } = JSON.parse(tokenstep(run('llama')).stdout);
    expect(JSON.parse(emulated([...run('llama'), '--split', stages]).stdout).tokens).toEqual(tokens);
  });

  test('bench names the GPU, and hashes the same logits', () => {
    const bench = ['bench', fixture('tiny/llama'), '--prefill', '20', '--decode', '2', '--runs', '1'];
    const { stdout } = emulated([...bench, '--backend', 'cuda']);
    expect(stdout).toContain('cuda, Emulated GPU');
    expect(stdout).toContain(JSON.parse(tokenstep([...bench, '--json']).stdout).logitsHash);
  });

  test('doctor lists each GPU, or what is wrong', () => {
    expect(emulated(['doctor'], { EMULATOR_DEVICES: '2' }).stdout).toMatch(
      /CUDA 12.8\n +device 0: Emulated GPU.*\n +device 1/,
    );
    expect(emulated(['doctor'], { EMULATOR_DRIVER: '12020' }).stdout).toMatch(
      /unavailable: .* CUDA 12.2 .*update the driver/,
    );
  });
});
