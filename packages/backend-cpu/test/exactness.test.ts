import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import type { Model } from '@tokenstep/core';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { AWKWARD_SHAPES, FORMATS, randomLlama, type RandomShape } from '../../../test/support/random-model';
import { needsRealModels } from '../../../test/support/real';
import { scratchFile } from '../../../test/support/scratch';
import { ARCHITECTURES, fixture, readFixture, SMOLLM2 } from '../../../test/support/sources';

// Past a batch, and past two attention spans.
const TOKENS = Array.from({ length: 290 }, (_, index) => (index * index * 31 + 7) % 356);

const SHAPES: Record<string, RandomShape> = {
  ...AWKWARD_SHAPES,
  'many formats at once': {
    hidden: 256,
    feedForward: 512,
    heads: 4,
    keyHeads: 2,
    headSize: 64,
    formats: ['q6_k', ...FORMATS.slice(0, 7)],
  },
  'the other formats': {
    hidden: 256,
    feedForward: 256,
    heads: 4,
    keyHeads: 2,
    headSize: 64,
    formats: FORMATS.slice(7),
  },
};

const move = fc.record({
  rows: fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 150 })),
  wrong: fc.nat(3),
  companion: fc.nat(20),
  then: fc.constantFrom('go on', 'go on', 'fork', 'rewind'),
});
type Move = typeof move extends fc.Arbitrary<infer T> ? T : never;

/** Walks through TOKENS by the given moves, over and over, and checks every row on the way. */
async function walk(model: Model, moves: Move[], expected: string[]) {
  let sequence = model.createSequence();
  for (let turn = 0; sequence.tokens.length < TOKENS.length; turn++) {
    const { rows, wrong, companion, then } = moves[turn % moves.length];
    const start = sequence.tokens.length;
    const right = TOKENS.slice(start, start + rows);
    const beside = companion > 0 && allLogits(model, TOKENS.slice(5, 5 + companion));
    await Promise.all([sequence.step([...right, ...Array(wrong).fill(1)], { logits: 'all' }), beside]);
    expect(right.map((_, row) => bitsOf(sequence.logits(row)))).toEqual(expected.slice(start, start + rows));
    sequence.commit(right.length);
    if (then === 'rewind' && turn < moves.length) sequence.rewind(start >> 1);
    if (then !== 'fork') continue;
    using parent = sequence;
    sequence = parent.fork();
    await parent.step([2, 3], { logits: 'none' });
  }
  sequence.dispose();
}

async function expectExact(source: string) {
  await using reference = await cpu({ isa: 'scalar', threads: 1 }).load(source);
  const rows = await allLogits(reference, TOKENS);
  expect(rows.every((row) => row.every(Number.isFinite))).toBe(true);
  const expected = rows.map(bitsOf);
  for (const isa of supportedIsas()) {
    const property = fc.asyncProperty(
      fc.constantFrom(1, 2, 3, 7),
      fc.array(move, { minLength: 3 }),
      async (threads, moves) => {
        await using model = await cpu({ isa, threads }).load(source);
        await walk(model, moves, expected);
      },
    );
    await fc.assert(property, { numRuns: isa === 'scalar' ? 1 : 8, endOnFailure: true });
  }
}

describe('logits equal the scalar build under any splits, companions, threads, instruction set, forks and rewinds', () => {
  test.each(Object.keys(SHAPES))('%s', async (name) =>
    expectExact(scratchFile('a.gguf', await randomLlama(SHAPES[name]))),
  );
  test.each(ARCHITECTURES)('tiny %s', (name) => expectExact(fixture(`tiny/${name}`)));
});

test('the bits are those that every machine gives', async () => {
  const hashes = [];
  const plain = [
    'llama',
    'qwen2',
    'qwen3',
    'gpt2',
    'qwen2-q8_0.gguf',
    'qwen2-q4_0.gguf',
    'mistral',
    'phi3',
    'gemma3',
    'qwen3moe',
  ];
  for (const name of [...plain, 'qwen35', 'qwen35moe', 'qwen35moe-rotated.gguf', 'bdh', 'bdh-decay']) {
    await using model = await cpu().load(fixture(`tiny/${name}`));
    hashes.push(bitsOf((await allLogits(model, TOKENS))[TOKENS.length - 1]));
  }
  // A change to these needs a changeset that says the last bits have changed.
  expect(hashes).toMatchInlineSnapshot(`
    [
      "a38ebdc997abdc91",
      "dfc111b358970e2b",
      "3ca82f6c507952fa",
      "6fe5a25a42ce4baf",
      "37437871a2d2436c",
      "18881c289315fb3d",
      "0220b06f2f614503",
      "aac67d9b1b0c46d0",
      "e28acc7d57662b59",
      "1456e1b887702151",
      "a119c96a97bb9c4d",
      "807f064c3614b352",
      "ad3c05e0ec5db328",
      "0bfc5f014ad07a58",
      "b549b36b16b5bade",
    ]
  `);
});

describe('on real weights', () => {
  needsRealModels();

  test.each([undefined, 'q8_0', 'q4_0'] as const)(
    'every build gives the same bits with quantize: %s',
    async (quantize) => {
      const tokens = readFixture('real/smollm2.expected.json').tokens.slice(0, 7);
      const results = new Set();
      for (const [index, isa] of supportedIsas().entries()) {
        await using model = await cpu({ isa, threads: 2 + index }).load(SMOLLM2, { quantize });
        results.add(`${model.info.fingerprint} ${(await allLogits(model, tokens)).map(bitsOf).join()}`);
      }
      expect(results.size).toBe(1);
    },
  );
});
