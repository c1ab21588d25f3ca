import { cpu } from '@tokenstep/backend-cpu';

import { describe, expect, test } from 'vitest';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { allLogits, bitsOf, distance } from '../../../test/support/logits';
import { needsRealModels } from '../../../test/support/real';
import { expectReference } from '../../../test/support/references';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import {
  ARCHITECTURES,
  fixture,
  GPT2,
  readFixture,
  RELATED_ARCHITECTURES,
  SMOLLM2,
} from '../../../test/support/sources';

describe('tiny models', () => {
  const layouts = [
    'gemma3-vision',
    'qwen4',
    'bdh-decay',
    'bdh-decay.gguf',
    'qwen35-rotated.gguf',
    'qwen35moe-rotated.gguf',
  ];
  test.each([...[...ARCHITECTURES, ...RELATED_ARCHITECTURES].flatMap((name) => [name, `${name}.gguf`]), ...layouts])(
    '%s matches PyTorch',
    async (name) => {
      await using model = await cpu().load(fixture(`tiny/${name}`));
      // Gemma 4 does not scale its scores down, so the rounding of its keys to float16 counts for more.
      const allowed = name.startsWith('gemma4') ? 0.01 : 0.003;
      await expectReference(model, `tiny/${name.replace(/(-rotated)?\.gguf/, '')}.expected.json`, allowed);
    },
  );

  // transformers widens these weights to floats, and we round the activations that meet them to 8 bits.
  test.each(['gptoss-mxfp4', 'deepseek3-fp8'])('%s is close to PyTorch', async (name) => {
    const { tokens, rows, rowStep } = readFixture(`tiny/${name}.expected.json`);
    await using model = await cpu().load(fixture(`tiny/${name}`));
    expect(distance(await allLogits(model, tokens), rows, rowStep).worst).toBeLessThan(0.05);
  });

  const variants = [
    'mistral',
    'phi3',
    'gemma3',
    'qwen3',
    'qwen3moe',
    'bdh-decay',
    'gptoss',
    'olmo3',
    'deepseek3',
    'qwen4moe',
    'bdh-summary',
  ].flatMap((name) =>
    Object.keys(readFixture(`tiny/${name}.expected.json`).variants).map((variant) => [name, variant]),
  );
  test.each(variants)('%s with %s matches PyTorch', async (name, variant) => {
    const { tokens, variants } = readFixture(`tiny/${name}.expected.json`);
    const { config, repeats, rows, rowStep } = variants[variant];
    const text = Array.from({ length: repeats }, () => tokens).flat();
    const sources = [editedFolder(name, { 'config.json': config })];
    if (Object.keys(config).length === 0) sources.push(fixture(`tiny/${name}.gguf`));
    for (const source of sources) {
      await using model = await cpu().load(source, { contextLength: text.length });
      expect(distance(await allLogits(model, text), rows, rowStep).worst).toBeLessThan(0.003);
    }
  });

  test.each(ARCHITECTURES)('%s stays close to PyTorch when it is quantised as it loads', async (name) => {
    const { tokens, rows, rowStep } = readFixture(`tiny/${name}.expected.json`);
    await using model = await cpu().load(fixture(`tiny/${name}`), { quantize: 'q8_0' });
    expect(distance(await allLogits(model, tokens), rows, rowStep).meanKl).toBeLessThan(1e-3);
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
    await expectReference(model, `real/${name}.expected.json`, 0.1);
  });

  // It downloads 6 GB.
  test.runIf(process.env.TEST_LARGE_MODELS)('SmolLM3-3B matches transformers', { timeout: 1_800_000 }, async () => {
    await using model = await cpu().load('hf:HuggingFaceTB/SmolLM3-3B');
    for (const [text, tokens] of Object.entries(readFixture('real/smollm3.expected.json').texts))
      expect(model.tokenizer.encode(text)).toEqual(tokens);
    await expectReference(model, 'real/smollm3.expected.json', 0.1);
  });

  // It downloads 2.7 GB.
  test.runIf(process.env.TEST_LARGE_MODELS)(
    'Granite 3.1 matches transformers, and has the same bits with its experts on disk',
    { timeout: 1_800_000 },
    async () => {
      const source = 'hf:ibm-granite/granite-3.1-1b-a400m-instruct';
      const { texts, tokens } = readFixture('real/granite.expected.json');
      await using model = await cpu().load(source);
      for (const [text, ids] of Object.entries(texts)) expect(model.tokenizer.encode(text)).toEqual(ids);
      // Rounding can tip a near tie between experts. A float16 cache moves one row of transformers itself by 0.38.
      await expectReference(model, 'real/granite.expected.json', 0.5);

      await using onDisk = await cpu().load(source, { weightBudget: 2 ** 30 });
      using sequence = onDisk.createSequence();
      for (const [position, expected] of (await allLogits(model, tokens.slice(0, 32))).entries()) {
        await sequence.step([tokens[position]]);
        sequence.commit();
        expect(bitsOf(sequence.logits())).toEqual(bitsOf(expected));
      }
      expect(onDisk.counters().weightReads.misses).toBeGreaterThan(0);
    },
  );

  test.each(['q8_0', 'q4_0'] as const)('SmolLM2 in %s is within quantisation noise of llama.cpp', async (quantize) => {
    const { tokens, rowStep, [quantize]: rows } = readFixture('real/smollm2.expected.json');
    await using model = await cpu().load(SMOLLM2, { quantize });
    const { meanKl } = distance(await allLogits(model, tokens), rows, rowStep);
    expect(meanKl).toBeLessThan(3e-3);
  });
});

test("the one scale of Qwen4's table of n-grams applies to its rows", async () => {
  const { tokens, rows, rowStep } = readFixture('tiny/qwen4moe.expected.json');
  const { metadata, tensors } = await tinyGguf('qwen4moe');
  async function worstWith(scale: number) {
    const bytes = Buffer.from(Float32Array.of(scale).buffer);
    const scaled = [...tensors, { name: 'per_layer_token_embd.scale', type: 'f32' as const, shape: [1], bytes }];
    await using model = await cpu().load(scratchFile('a.gguf', encodeGguf({ metadata, tensors: scaled })));
    return distance(await allLogits(model, tokens), rows, rowStep).worst;
  }
  expect(await worstWith(1)).toBeLessThan(0.003);
  expect(await worstWith(-1)).toBeGreaterThan(0.05);
});
