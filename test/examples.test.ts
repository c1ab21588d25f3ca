import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { conformanceSuite } from '@tokenstep/core/testing';
import { transformSync } from 'esbuild';
import { describe, expect, test } from 'vitest';
import { needsRealModels } from './support/real';
import { scratchFile } from './support/scratch';
import { fixture, MINILM, readFixture } from './support/sources';

function run(name: string, ...args: string[]) {
  const path = fileURLToPath(new URL(`../examples/${name}.ts`, import.meta.url));
  return execFileSync(process.execPath, ['--import', 'tsx', path, ...args], { encoding: 'utf8' })
    .trimEnd()
    .split('\n');
}

describe('examples/', () => {
  needsRealModels();

  test("the hand-written loop's text equals that of stream", () => {
    const [own, readyMade] = run('own-loop');
    expect(own.length).toBeGreaterThan(50);
    expect(own).toBe(readyMade);
  });

  test('the observed loop reports its tokens and its phases', () => {
    const output = run('observed-loop').join('\n');
    expect(output.match(/^ *\d+\.\d\d nats {2}".*"$/gm)).toHaveLength(16);
    expect(output).toMatch(/^prefillLogits .* 1 +\d+$/m);
    expect(output).toMatch(/^decode .* 15 +15$/m);
    expect(output).toMatch(/^sample .* 16 +16$/m);
    expect(output).toContain('0 reused, 16 emitted, 16 committed');
  });

  test.each(['beam-search', 'best-of-n'])('%s ranks four answers, with a right one first', (name) => {
    const lines = run(name);
    expect([lines.length, new Set(lines).size > 2]).toEqual([4, true]);
    expect(lines.map(parseFloat)).toEqual(lines.map(parseFloat).sort((a, b) => b - a));
    expect(lines[0]).toContain('Paris');
  });

  test('guidance begins each answer as transformers does', () => {
    // The example's weights are quantised, so later words differ.
    const opening = (text: string) => text.split(/\W+/).slice(0, 2);
    const answers = run('guidance').map((line) => JSON.parse(line.slice(2)));
    expect(answers.map(opening)).toEqual(readFixture('loop-parts.json').guided.map(opening));
  });

  test('DoLa names the capital, by contrast with a layer of the upper half', () => {
    expect(run('dola')[0]).toMatch(/^layer (1[68]|2[02468]): " Canberra"$/);
  });

  test('the steering vector turns praise into blame', () => {
    const [towards, unsteered, away] = run('steering').map((line) => line.replace(/^.*?: " /, ''));
    expect(towards).toMatch(/^(amazing|wonderful|delicious)/);
    expect(towards).not.toBe(unsteered);
    expect(away).toMatch(/^(terrible|awful|disgusting)/);
  });

  test('the watermark is found only in the marked text, and only with its key', () => {
    expect(run('watermark').map((line) => parseFloat(line) > 4)).toEqual([true, false, false]);
  });

  test('the particles keep their rule, and some were forked from one that had begun to write', () => {
    const lines = run('sequential-monte-carlo');
    const texts: string[] = lines.map((line) => JSON.parse(line.slice(6)));
    expect(texts).toEqual(Array(8).fill(expect.stringMatching(/^[^eE]{30,}$/)));
    expect(lines.reduce((sum, line) => sum + parseFloat(line), 0)).toBeCloseTo(1, 1);
    expect(new Set(texts).size).toBeGreaterThan(new Set(texts.map((text) => text.slice(0, 20))).size);
  });

  test('the evaluation finds most of the right answers', () => {
    const lines = run('multiple-choice');
    expect(lines[0]).toMatch(/^0\.9\d\d .* Paris$/);
    expect(lines.at(-1)).toMatch(/^acc (0\.75|1), acc_norm (0\.75|1)$/);
  });

  // A real cross-encoder would take the downloads past 1 GB, so by default a tiny random one orders the candidates.
  test('retrieval finds the three documents about Berlin, and ranks them', () => {
    const lines = run('retrieval', MINILM, fixture('retrieval/bert-reranker'));
    expect(lines.map((line) => /Berlin|German capital/.test(line))).toEqual([true, true, true]);
    expect(lines.map(parseFloat)).toEqual(lines.map(parseFloat).sort((a, b) => b - a));
  });

  test.runIf(process.env.TEST_LARGE_MODELS)('retrieval with a real cross-encoder puts the answer first', () => {
    expect(run('retrieval')[0]).toContain('3.7 million');
  });
});

test('the backend that the docs add keeps the contract', async () => {
  const page = readFileSync(new URL('../docs/add-backend.md', import.meta.url), 'utf8');
  const { toy } = await import(scratchFile('toy.ts', page.split('```ts\n')[1].split('```')[0]));
  for (const { run } of conformanceSuite(() => toy.load(fixture('tiny/llama')))) await run();
});

describe('the tutorial', () => {
  needsRealModels();

  test('prints what it says that it will', () => {
    const page = readFileSync(new URL('../docs/tutorial.md', import.meta.url), 'utf8');
    const [hello, city, loop, ban] = page.match(/(?<=```(?:ts|text)\n)[^]*?(?=```)/g) ?? [];
    // From standard input, imports are resolved in the checkout.
    const output = (code = '') =>
      execFileSync(process.execPath, ['--import', 'tsx', '--input-type=module'], {
        input: transformSync(code, { loader: 'ts' }).code,
        encoding: 'utf8',
      });
    const answer = output(hello);
    expect(answer).toContain(' blue');
    expect(output(loop)).toBe(answer);
    expect(output(city)).toBe('Paris\n');
    expect(output(loop.replace('  const token =', `${ban}  const token =`))).not.toMatch(/\bblue\b/);
  });
});
