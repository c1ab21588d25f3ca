import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { describe, expect, test } from 'vitest';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { tokenstep } from './tokenstep';

const TINY = fixture('tiny/llama.gguf');
const json = (args: string[], input?: string) => JSON.parse(tokenstep([...args, '--json'], input).stdout);

describe('inspect', () => {
  test('says how an encoder embeds', () => {
    const { stdout } = tokenstep(['inspect', fixture('retrieval/bert')]);
    expect(stdout).toMatch(/^layers +2 with attention/m);
    expect(stdout).toMatch(/^retrieval +embeds up to 560 tokens; mean pooling, normalised; prompts: query, document$/m);
  });

  test('shows sizes, formats, template and memory', () => {
    expect(tokenstep(['inspect', fixture('tiny/qwen2-q4_0.gguf')]).stdout).toMatchInlineSnapshot(`
      "architecture  qwen2
      parameters    85,568
      layers        2 with attention, 0 recurrent; 64 wide
      vocabulary    368 tokens
      context       512 tokens
      stop tokens   "<|endoftext|>", "<|im_end|>"
      sampling      none recommended
      template      "{{- bos_token if bos_token }}\\n{%- if tools %}<|im_start|>too", 619 characters in all
      formats       Q4_0 34.6 kB, Q8_0 25.0 kB, F32 2.3 kB
      weights       61.9 kB
      cache         0.3 kB for each token
      memory        193.0 kB with 512 tokens
      "
    `);
    const { chatTemplate } = json(['inspect', TINY]);
    expect(chatTemplate).toContain('<|im_start|>');
    expect(tokenstep(['inspect', fixture('tiny/llama'), '--template']).stdout).toBe(chatTemplate);
  });

  test.each(['llama.gguf', 'gemma3', 'qwen35.gguf', 'bdh'])('foretells the memory that %s takes', async (name) => {
    const { weightBytes, cacheBytesPerToken, windows, stateBytes } = json([
      'inspect',
      fixture(`tiny/${name}`),
      '--quantize',
      'q8_0',
    ]);
    await using model = await cpu().load(fixture(`tiny/${name}`), { quantize: 'q8_0' });
    using sequence = model.createSequence();
    await sequence.step(new Array(128).fill(1));
    sequence.commit();
    const usage = model.cacheUsage();
    // Gemma's window of 21 tokens, and the 16 before it, lie in the last two of four pages.
    const letGo = name === 'gemma3' ? 64 * windows[0].bytesPerToken : 0;
    expect(windows).toMatchObject(name === 'gemma3' ? [{ tokens: 21 }] : []);
    expect([weightBytes, 128 * cacheBytesPerToken - letGo]).toEqual([model.info.weightBytes, usage.bytes]);
    expect(stateBytes).toBe(usage.stateBytes / Math.max(1, usage.states + usage.checkpoints));
  });
});

test('quantize writes one file, which runs as --quantize does', () => {
  const folder = scratchFolder();
  const output = join(folder, 'out.gguf');
  const { status, stderr } = tokenstep(['quantize', TINY, output, '--type', 'q4_0']);
  expect([status, stderr, readdirSync(folder)]).toEqual([0, expect.stringMatching(/^Wrote .*kB\n$/), ['out.gguf']]);
  const hash = (...args: string[]) => json(['bench', ...args, '--runs', '1', '--decode', '2']).logitsHash;
  expect(hash(output)).toBe(hash(TINY, '--quantize', 'q4_0'));
});

describe('perplexity', () => {
  const { text, context, ...expected } = readFixture('perplexity.json');
  const measure = (model: string, file: string, input?: string) =>
    json(['perplexity', model, file, '--context', String(context)], input);

  test.each(['llama', 'qwen2'])('of %s is that of llama-perplexity', (name) => {
    const { perplexity, error } = measure(fixture(`tiny/${name}.gguf`), scratchFile('a.txt', text));
    expect(perplexity / expected[name].perplexity).toBeCloseTo(1, 3);
    expect(error / expected[name].error).toBeCloseTo(1, 3);
  });

  test('is the same however the text was saved', () => {
    const plain = measure(TINY, '-', text);
    const windows = `\ufeff${text.replaceAll('\n', '\r\n')}`;
    for (const bytes of [windows, Buffer.from(windows, 'utf16le'), text.replaceAll('\n', '\r')])
      expect(measure(TINY, scratchFile('a.txt', bytes))).toEqual(plain);
  });

  test('prints one line, and stops after --chunks', () => {
    expect(tokenstep(['perplexity', TINY, '-', '--context', '16', '--chunks', '2'], text).stdout).toMatch(
      /^perplexity [\d.]+ \+\/- [\d.]+ \(14 tokens in 2 x 16\)\n$/,
    );
  });
});

test.each<[string, () => string[]]>([
  ['does not exist', () => ['inspect', 'absent.gguf']],
  ['ends in .gguf', () => ['quantize', TINY, scratchFolder()]],
  ['could not be read', () => ['perplexity', TINY, 'absent.txt']],
  ['smaller --context', () => ['perplexity', TINY, scratchFile('a.txt', 'Short.')]],
  ['--context must be', () => ['perplexity', TINY, scratchFile('a.txt', 'Short.'), '--context', '513']],
  ['save it as UTF-8', () => ['perplexity', TINY, scratchFile('a.txt', Buffer.from('café', 'latin1'))]],
  ['NUL character', () => ['perplexity', TINY, scratchFile('a.txt', Buffer.from('no mark', 'utf16le'))]],
])('an error is one line: %s', (cause, args) => {
  const { status, stdout, stderr } = tokenstep(args());
  expect([status, stdout, stderr]).toEqual([1, '', expect.stringMatching(/^error: .+\n$/)]);
  expect(stderr).toContain(cause);
});
