import { expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import { tokenstep } from './tokenstep';

const run = (model: string, ...flags: string[]) =>
  tokenstep(['run', fixture(`tiny/${model}`), 'Hello', '--raw', '--max-tokens', '12', '--json', ...flags]);

test('--draft mtp drafts to its depth, and changes no token', () => {
  const plain = JSON.parse(run('qwen35.gguf').stdout);
  const { tokens, speculation } = JSON.parse(run('qwen35.gguf', '--draft', 'mtp', '--draft-depth', '1').stdout);
  expect(tokens).toEqual(plain.tokens);
  expect(speculation.byDepth).toHaveLength(1);
});

test('speculation is on unless --draft none turns it off', () => {
  const [usual, plain] = [[], ['--draft', 'none']].map((flags) => JSON.parse(run('llama.gguf', ...flags).stdout));
  expect(usual.tokens).toEqual(plain.tokens);
  expect([typeof usual.speculation, typeof plain.speculation]).toEqual(['object', 'undefined']);
});

test.each(['eagle3', 'dflash'])('--draft takes the folder of a head: %s', (name) => {
  const drafting = ['--draft', fixture(`draft-heads/${name}`), '--draft-depth', '2'];
  const [plain, drafted] = [['--draft', 'none'], drafting].map((flags) =>
    JSON.parse(run('../draft-heads/target', ...flags).stdout),
  );
  expect(drafted.tokens).toEqual(plain.tokens);
  expect([1, 2]).toContain(drafted.speculation.byDepth.length);
});

test.each([
  [['--draft', 'mtp'], /prediction head/],
  [['--draft-depth', '2'], /--draft must be 'mtp'/],
])('%j is refused for a model without a head', (flags, message) => {
  const { status, stderr } = run('llama.gguf', ...flags);
  expect([status, stderr]).toEqual([1, expect.stringMatching(message)]);
});
