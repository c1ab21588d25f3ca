// Matrices whose scales are tensors of their own, against the same numbers with the scales multiplied in.
import { cpu } from '@tokenstep/backend-cpu';
import { expect, test } from 'vitest';
import { encodeGguf, tinyGguf, type Gguf, type GgufTensor } from '../../../test/support/gguf';
import { allLogits, bitsOf } from '../../../test/support/logits';
import { scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { elementCount } from '../../models/src/files/tensor';
import { seededRandom } from '../../core/src/testing/random';

const TOKENS = [5, 90, 17, 300, 41, 8, 222];

async function bitsOfModel(source: string | Gguf, quantize?: 'q8_0') {
  const path = typeof source === 'string' ? source : scratchFile('a.gguf', encodeGguf(source));
  await using model = await cpu().load(path, { quantize });
  return (await allLogits(model, TOKENS)).map(bitsOf);
}

const floats = (name: string, shape: readonly number[], values: ArrayLike<number>): GgufTensor => {
  return { name, type: 'f32', shape, bytes: Buffer.from(Float32Array.from(values).buffer) };
};

/** E4M3 from its definition: a sign, 4 bits of exponent less 7, and 3 bits of mantissa. */
function fromE4m3(byte: number) {
  const [exponent, mantissa] = [(byte >> 3) & 15, (byte & 7) / 8];
  return (byte & 128 ? -1 : 1) * (exponent === 0 ? mantissa / 64 : (1 + mantissa) * 2 ** (exponent - 7));
}

/** The model twice, with random matrices in its layers. Powers of two as scales leave every bit as it is. */
async function twice(name: string, type: 'f32' | 'f8_e4m3') {
  const { metadata, tensors } = await tinyGguf(name);
  const random = seededRandom(1);
  const [apart, together]: GgufTensor[][] = [[], []];
  for (const tensor of tensors) {
    const { name, shape } = tensor;
    if (!/(attn_q|attn_output|ffn_(gate|up|down)(_exps)?)\.weight/.test(name)) {
      apart.push(tensor);
      together.push(tensor);
      continue;
    }
    const bytes = Buffer.from(Array.from({ length: elementCount(shape) }, () => random(64) | (random(2) << 7)));
    const values = Array.from(bytes, fromE4m3);
    const scales = Array.from({ length: shape.length === 3 ? shape[0] : 1 }, () => 2 ** -(1 + random(4)));
    const scaled = values.map((value, index) => value * scales[Math.floor((index * scales.length) / values.length)]);
    together.push(floats(name, shape, scaled));
    apart.push(
      type === 'f32' ? floats(name, shape, values) : { name, type, shape, bytes },
      floats(name.replace('weight', 'scale'), [scales.length], scales),
      floats(name.replace('weight', 'input_scale'), [1], [3]),
    );
  }
  return [apart, together].map((list) => ({ metadata, tensors: list }));
}

test.each(['qwen2', 'qwen3moe', 'nemotronhmoe', 'gptoss'])(
  "%s takes the `.scale` tensors of NVFP4's files",
  async (name) => {
    const [apart, together] = await twice(name, 'f32');
    expect(await bitsOfModel(apart)).toEqual(await bitsOfModel(together));
  },
);

test.each(['qwen2', 'qwen3moe'])('%s in FP8 from a GGUF file is the Q8_0 of its values', async (name) => {
  const [apart, together] = await twice(name, 'f8_e4m3');
  expect(await bitsOfModel(apart, 'q8_0')).toEqual(await bitsOfModel(together, 'q8_0'));
});

test("MXFP4 from safetensors has the bits of llama.cpp's conversion", async () => {
  expect(await bitsOfModel(fixture('tiny/gptoss-mxfp4'))).toEqual(await bitsOfModel(fixture('tiny/gptoss-mxfp4.gguf')));
});
