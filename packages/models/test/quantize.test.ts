import { copyFileSync, linkSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { openModel, quantizeModel, type QuantizeOptions } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, splitGguf, tinyGguf } from '../../../test/support/gguf';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { randomLlama } from '../../../test/support/random-model';
import { editedFolder, scratchFile, scratchFolder } from '../../../test/support/scratch';
import { piecesFolder } from '../../../test/support/sentence-piece';
import { fixture, readFixture } from '../../../test/support/sources';
import { readGguf } from '../src/files/gguf';
import { byteSize, elementCount, formatOf } from '../src/files/tensor';
import { decodeFloats, encodeBlocks } from '../src/quantize/encode';

const TOKENS = Array.from({ length: 40 }, (_, index) => (index * 37) % 340);

async function quantized(source: string, type: QuantizeOptions['type'] = 'q8_0') {
  const path = join(scratchFolder(), 'out.gguf');
  await quantizeModel(source, path, { type });
  return path;
}

async function contents(path: string) {
  const [{ tensors }, file] = [await readGguf(path), readFileSync(path)];
  const entries = tensors.map((tensor) => {
    const { name, type, shape, offset } = tensor;
    return [
      name,
      [type, shape, file.toString('base64', offset, offset + byteSize(formatOf(tensor), elementCount(shape)))],
    ];
  });
  return Object.fromEntries(entries);
}

async function logitsOf(source: string, quantize?: QuantizeOptions['type']) {
  await using model = await cpu().load(source, { quantize });
  return await allLogits(model, TOKENS);
}

describe.each(['q8_0', 'q4_0'] as const)('in %s', (type) => {
  test("a GGUF file gets llama-quantize's tensors and metadata", async () => {
    const [ours, theirs] = [await quantized(fixture('tiny/qwen2.gguf'), type), fixture(`tiny/qwen2-${type}.gguf`)];
    expect(await contents(ours)).toEqual(await contents(theirs));
    expect((await readGguf(ours)).encoded).toEqual((await readGguf(theirs)).encoded);
  });

  test('every float format, and rows that are not whole blocks, come out as they do at load', async () => {
    const shape = { hidden: 3072, feedForward: 40, heads: 1, keyHeads: 1, headSize: 32 };
    const source = scratchFile('a.gguf', await randomLlama({ ...shape, formats: ['f16', 'f32', 'bf16'] }));
    expect((await logitsOf(await quantized(source, type))).map(bitsOf)).toEqual(
      (await logitsOf(source, type)).map(bitsOf),
    );
  });
});

test.each(['gpt2', 'phi3', 'gemma3', 'qwen3moe', 'qwen35', 'qwen35moe', 'qwen35-rotated'])(
  '%s.gguf gives the logits of quantising at load',
  async (name) => {
    const source = fixture(`tiny/${name}.gguf`);
    expect((await logitsOf(await quantized(source, 'q4_0'))).map(bitsOf)).toEqual(
      (await logitsOf(source, 'q4_0')).map(bitsOf),
    );
  },
);

describe.each(['llama', 'mistral', 'qwen2', 'qwen3', 'gpt2'])('the folder of %s', (name) => {
  test("gets the tensors and settings of llama.cpp's converter", async () => {
    const [ours, theirs] = [await quantized(fixture(`tiny/${name}`)), await quantized(fixture(`tiny/${name}.gguf`))];
    const [a, b] = [await openModel(ours), await openModel(theirs)];
    expect([a.info, a.plan.entries]).toEqual([b.info, b.plan.entries]);
    const angles = a.plan.ropeTables.flat();
    expect(b.plan.ropeTables.flat().map((angle, pair) => angle / angles[pair])).toEqual(
      angles.map(() => expect.closeTo(1, 6)),
    );
    expect({ ...(await contents(ours)), 'rope_freqs.weight': 0 }).toEqual({
      ...(await contents(theirs)),
      'rope_freqs.weight': 0,
    });

    const [mine, reference] = [(await readGguf(ours)).encoded, (await readGguf(theirs)).encoded];
    for (const [key, value] of mine) if (reference.has(key)) expect([key, value]).toEqual([key, reference.get(key)]);
    expect(a.tokenizer.hasChatTemplate).toBe(b.tokenizer.hasChatTemplate);
    const { texts } = readFixture(`tiny/${name}.expected.json`);
    expect(Object.keys(texts).map((text) => a.tokenizer.encode(text))).toEqual(Object.values(texts));
  });
});

test('linear rope scaling carries over', async () => {
  const folder = editedFolder('qwen2', {
    'config.json': { rope_parameters: { rope_type: 'linear', factor: 4, rope_theta: 500 } },
  });
  expect((await openModel(await quantized(folder))).plan.ropeTables).toEqual((await openModel(folder)).plan.ropeTables);
});

test('YaRN is refused, since it would be lost', async () => {
  const rope_parameters = { rope_type: 'yarn', rope_theta: 1e4, factor: 4, original_max_position_embeddings: 64 };
  const folder = editedFolder('llama', { 'config.json': { rope_scaling: null, rope_parameters } });
  await expectError(quantized(folder), 'UNSUPPORTED_MODEL', 'rope_type = "yarn"');
});

test.each(['Phi-3', 'Gemma 3'])('a SentencePiece vocabulary in the style of %s carries over', async (style) => {
  const { texts } = readFixture('vocabularies.json').styles[style];
  const { tokenizer } = await openModel(await quantized(piecesFolder(style)));
  const encode = (text: string) => tokenizer.encode(text, { bos: false, parseSpecial: true });
  expect(Object.keys(texts).map(encode)).toEqual(Object.values(texts));
});

test('a split file becomes one, and none of its parts is overwritten', async () => {
  const folder = scratchFolder();
  const parts = splitGguf(await tinyGguf('llama'), join(folder, 'a'), 2);
  for (const [path, bytes] of Object.entries(parts)) writeFileSync(path, bytes);
  const [first, second] = Object.keys(parts);
  expect(readFileSync(await quantized(first)).length).toBeLessThan(readFileSync(fixture('tiny/llama.gguf')).length);
  expect(await contents(await quantized(first))).toEqual(await contents(await quantized(fixture('tiny/llama.gguf'))));
  await expectError(quantizeModel(first, second, { type: 'q8_0' }), 'INVALID_ARGUMENT', 'being read');
});

test('the input is not overwritten under any name', async () => {
  const folder = scratchFolder();
  const [source, symbolic, hard] = ['a', 'b', 'c'].map((name) => join(folder, `${name}.gguf`));
  copyFileSync(fixture('tiny/llama.gguf'), source);
  symlinkSync(source, symbolic);
  linkSync(source, hard);
  for (const [from, to] of [
    [source, source],
    [symbolic, source],
    [source, hard],
  ])
    await expectError(quantizeModel(from, to, { type: 'q4_0' }), 'INVALID_ARGUMENT', 'being read');
  expect(readFileSync(source).equals(readFileSync(fixture('tiny/llama.gguf')))).toBe(true);
});

test('a failure or an abort part of the way leaves what was there', async () => {
  const output = scratchFile('out.gguf', 'earlier');
  const gguf = await tinyGguf('llama');
  gguf.tensors.find(({ name }) => name === 'blk.1.ffn_up.weight')?.bytes.writeUInt16LE(0x7e00, 64);
  const spoilt = scratchFile('a.gguf', encodeGguf(gguf));
  await expectError(quantizeModel(spoilt, output, { type: 'q8_0' }), 'INVALID_MODEL', 'blk.1.ffn_up.weight');

  const controller = new AbortController();
  const options = { type: 'q8_0', signal: controller.signal, onProgress: () => controller.abort('enough') } as const;
  await expect(quantizeModel(fixture('tiny/llama'), output, options)).rejects.toBe('enough');
  expect([readdirSync(dirname(output)), readFileSync(output, 'utf8')]).toEqual([['out.gguf'], 'earlier']);
});

test('what cannot be converted or written is named', async () => {
  const tokenizer = (edit: object) => editedFolder('qwen2', { 'tokenizer.json': edit });
  await expectError(quantized(fixture('tiny/qwen2-q8_0.gguf'), 'q4_0'), 'UNSUPPORTED_MODEL', /Q8_0 for .*F16/);
  await expectError(quantized(fixture('tiny/phi3')), 'UNSUPPORTED_MODEL', /'phi3'.*convert_hf_to_gguf/);
  await expectError(
    quantized(editedFolder('mistral', { 'config.json': { sliding_window: 8 } })),
    'UNSUPPORTED_MODEL',
    'sliding_window',
  );
  await expectError(quantized(fixture('tiny/bdh.gguf')), 'UNSUPPORTED_MODEL', 'column by column');
  await expectError(
    quantized(tokenizer({ normalizer: { type: 'Lowercase' } })),
    'UNSUPPORTED_MODEL',
    'splitting words',
  );
  const write = (output: string) => quantizeModel(fixture('tiny/llama'), output, { type: 'q8_0' });
  await expectError(write(join(scratchFolder(), 'absent', 'a.gguf')), 'ACCESS_DENIED', 'Could not write');
  await expectError(write(scratchFolder()), 'INVALID_ARGUMENT', '.gguf');
});

test('the ends of float16 decode, and encode as scales', () => {
  const { bytes, values } = readFixture('weight-formats.json').f16;
  expect(Buffer.from(decodeFloats('f16', Buffer.from(bytes, 'base64')).buffer).toString('base64')).toBe(values);
  const scaleOf = (step: number) => encodeBlocks('q4_0', new Float32Array(32).fill(-8 * step))?.slice(0, 2);
  const halves = [2 ** -24, 2 ** -25, 3 * 2 ** -25, 65_519].map((step) =>
    Buffer.from(scaleOf(step) ?? []).readUInt16LE(),
  );
  expect([...halves, scaleOf(65_520)]).toEqual([1, 0, 2, 0x7bff, undefined]);
});
