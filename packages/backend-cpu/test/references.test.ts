import { cpu } from '@tokenstep/backend-cpu';
import { generate, type Model } from '@tokenstep/core';
import { describe, expect, test } from 'vitest';
import { allLogits, bitsOf, distance } from '../../../test/support/logits';
import { needsRealModels } from '../../../test/support/real';
import { ARCHITECTURES, fixture, GPT2, readFixture, SMOLLM2 } from '../../../test/support/sources';

async function expectTransformers(model: Model, expectedFile: string, worstAllowed: number) {
  const { tokens, rows, rowStep, greedy } = readFixture(expectedFile);
  const { meanKl, worst } = distance(await allLogits(model, tokens), rows, rowStep);
  expect(meanKl).toBeLessThan(1e-5);
  expect(worst).toBeLessThan(worstAllowed);
  expect((await generate(model, { prompt: tokens.slice(0, 8), maxTokens: greedy.length })).tokens).toEqual(greedy);
}

describe('tiny models', () => {
  test.each(ARCHITECTURES.flatMap((name) => [name, `${name}.gguf`]))('%s matches transformers', async (name) => {
    await using model = await cpu().load(fixture(`tiny/${name}`));
    await expectTransformers(model, `tiny/${name.replace('.gguf', '')}.expected.json`, 0.003);
  });

  test.each(['q8_0', 'q4_0'] as const)(
    "llama.cpp's %s file gives its tokens and logits, and equals quantizing at load",
    async (quantize) => {
      const { text, tokens, rowStep, [quantize]: rows } = readFixture('tiny/qwen2-quantized.expected.json');
      await using model = await cpu().load(fixture(`tiny/qwen2-${quantize}.gguf`));
      expect(model.tokenizer.encode(text)).toEqual(tokens);
      const logits = await allLogits(model, tokens);
      expect(distance(logits, rows, rowStep).meanKl).toBeLessThan(2e-4);

      await using converted = await cpu().load(fixture('tiny/qwen2.gguf'), { quantize });
      expect((await allLogits(converted, tokens)).map(bitsOf)).toEqual(logits.map(bitsOf));
      expect(converted.info.fingerprint).toBe(model.info.fingerprint);
    },
  );
});

describe('real models', () => {
  needsRealModels();

  test.each([
    [SMOLLM2, 'smollm2'],
    [GPT2, 'gpt2'],
  ])('%s matches transformers', async (source, name) => {
    await using model = await cpu().load(source);
    await expectTransformers(model, `real/${name}.expected.json`, 0.1);
  });

  test.each(['q8_0', 'q4_0'] as const)('SmolLM2 in %s is within quantisation noise of llama.cpp', async (quantize) => {
    const { tokens, rowStep, [quantize]: rows } = readFixture('real/smollm2.expected.json');
    await using model = await cpu().load(SMOLLM2, { quantize });
    const { meanKl } = distance(await allLogits(model, tokens), rows, rowStep);
    expect(meanKl).toBeLessThan(3e-3);
  });
});
