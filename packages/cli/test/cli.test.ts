import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { needsRealModels } from '../../../test/support/real';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, GPT2, SMOLLM2 } from '../../../test/support/sources';
import { ProgressBar } from '../src/progress';
import { tokenstep } from './tokenstep';

const TINY = fixture('tiny/llama.gguf');
const runJson = (args: string[], input?: string | Buffer) =>
  JSON.parse(tokenstep(['run', TINY, '--max-tokens', '6', '--json', ...args], input).stdout);

test('run writes text to standard output and speed to standard error', () => {
  const { status, stdout, stderr } = tokenstep(['run', TINY, 'Hello', '--max-tokens', '6', '--threads', '1']);
  expect([status, stdout]).toEqual([0, `${runJson(['Hello']).text}\n`]);
  expect(stderr).toMatch(
    /^prompt: \d+ tokens at [\d.]+ tokens\/s; answer: 6 tokens at [\d.]+ tokens\/s; finish: length\n$/,
  );
});

test('--raw leaves out the chat template', () => {
  expect(runJson(['a', '--raw']).usage.promptTokens).toBe(2);
  expect(runJson(['a']).usage.promptTokens).toBeGreaterThan(10);
});

test.each(['é\nb\n', '\ufeffé\r\nb\r\n', Buffer.from('\ufeffé\r\nb', 'utf16le')])(
  'the prompt may be piped as %j',
  (input) => {
    const { tokens, usage } = runJson(['é\nb', '--raw']);
    expect(runJson(['--raw'], input)).toMatchObject({ tokens, usage });
  },
);

test('a drawn seed is reported, and repeats the text', () => {
  const flags = [
    'Hello',
    '--temperature',
    '1.5',
    '--top-k',
    '50',
    '--top-p',
    '0.99',
    '--min-p',
    '0.001',
    '--repeat-penalty',
    '1.1',
  ];
  const { stdout, stderr } = tokenstep(['run', TINY, '--max-tokens', '6', '--json', ...flags]);
  const { tokens, seed } = JSON.parse(stdout);
  expect(stderr).toContain(`seed: ${seed};`);
  expect(runJson([...flags, '--seed', String(seed)]).tokens).toEqual(tokens);
  expect(runJson([...flags, '--seed', '1']).tokens).not.toEqual(runJson([...flags, '--seed', '2']).tokens);
});

test('--stop, --system and --window reach the generation', () => {
  const { text, usage } = runJson(['Hello']);
  const last = [...text].at(-1);
  expect(runJson(['Hello', '--stop', 'absent', '--stop', last]).text).toBe(text.slice(0, text.indexOf(last)));
  expect(runJson(['Hello', '--system', 'Be brief.']).usage.promptTokens).toBeGreaterThan(usage.promptTokens);
  expect(runJson(['x'.repeat(600), '--window']).usage.droppedTokens).toBeGreaterThan(100);
});

// How much is drafted depends on measured times. Only a model's first draft is certain.
test.each([
  ['lookup', /draft: \d+ of \d+ accepted/],
  [TINY, /draft: [1-9]\d* of \d+ accepted/],
])('--draft %s keeps the text, and shows its acceptance', (draft, acceptance) => {
  const run = (...flags: string[]) => tokenstep(['run', TINY, 'Hello', '--max-tokens', '200', ...flags]);
  expect(run('--draft', draft)).toMatchObject({
    stdout: run().stdout,
    stderr: expect.stringMatching(acceptance),
  });
});

test('bench gives the same hash for any threads and instruction set, and another for other weights', () => {
  const bench = (args: string[], env?: object) =>
    tokenstep(['bench', TINY, '--runs', '2', '--decode', '8', ...args], '', env).stdout;
  const report = bench([]);
  expect(report).toMatch(
    /prefill +[\d.]+ tokens\/s.*\ndecode +[\d.]+ tokens\/s.*\nbandwidth +[\d.]+ GB\/s.*\nlogits +[0-9a-f]{16}\n$/,
  );
  const scalar = JSON.parse(bench(['--json', '--threads', '3'], { TOKENSTEP_ISA: 'scalar' }));
  expect(scalar).toMatchObject({ isa: 'scalar', threads: 3 });
  expect(report).toContain(scalar.logitsHash);
  expect(bench(['--quantize', 'q8_0'])).not.toContain(scalar.logitsHash);
});

test.each<[string, () => string[]]>([
  ['does not exist', () => ['absent.gguf', 'a']],
  ['is truncated', () => [scratchFile('a.gguf', readFileSync(TINY).subarray(0, 50_000)), 'a']],
  ["architecture 't5'", () => [editedFolder('llama', { 'config.json': { model_type: 't5' } }), 'a']],
  ['embedding model, which cannot generate', () => [fixture('retrieval/bert'), 'a']],
  ['prompt is empty', () => [TINY]],
  ['more than 512 tokens', () => [TINY, 'a '.repeat(20_000), '--raw']],
  ['--threads', () => [TINY, 'a', '--threads', '2x']],
  ['topP must be', () => [TINY, 'a', '--top-p', '2']],
  ['another vocabulary', () => [TINY, 'a', '--draft', fixture('tiny/gpt2')]],
  ['q8_0, q4_0', () => [TINY, 'a', '--quantize', 'q5']],
])('an error is one line: %s', (cause, args) => {
  const { status, stdout, stderr } = tokenstep(['run', ...args()]);
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/^error: .+\n$/);
  expect(stderr).toContain(cause);
});

test('a file that never ends is refused', () => {
  expect(tokenstep(['perplexity', TINY, '/dev/zero']).stderr).toMatch(/^error: .*more than 67108864 bytes.*\n$/);
});

test.each([
  [true, 102],
  [false, 11],
])('with isTTY %s, a download draws %i times', (isTTY, times) => {
  const written: unknown[] = [];
  const bar = new ProgressBar({ isTTY, columns: 80, write: (text) => written.push(text) > 0 });
  for (let bytes = 0; bytes <= 5e6; bytes += 1e4)
    bar.show({ stage: 'download', name: 'a.gguf', bytes, totalBytes: 5e6 });
  bar.clear();
  expect(written).toHaveLength(times);
  expect(written.join()).toContain('[############------------]  50% of 5.0 MB  Downloading a.gguf');
});

describe('real models', () => {
  needsRealModels();

  test('SmolLM2 answers a question', () => {
    const { stdout } = tokenstep([
      'run',
      SMOLLM2,
      'What is the capital of France?',
      '--quantize',
      'q8_0',
      '--max-tokens',
      '12',
    ]);
    expect(stdout).toContain('Paris');
  });

  test('GPT-2, which has no chat template, continues a text', () => {
    expect(tokenstep(['run', GPT2, 'one, two, three,', '--max-tokens', '4']).stdout).toBe(' four, five,\n');
  });
});
