import { seededRandom } from '../../packages/core/src/testing/random';
import { byteSize, type WeightFormat } from '../../packages/models/src/files/tensor';
import { encodeGguf, tinyGguf, type GgufTensor } from './gguf';

/** For each format: a block's size, and the bytes that hold an exponent, each with a value that keeps weights small. */
const EXPONENTS: Record<WeightFormat, [number, Record<number, number>]> = {
  f32: [4, { 3: 0x3d }],
  f16: [2, { 1: 0x2c }],
  bf16: [2, { 1: 0x3d }],
  q8_0: [34, { 1: 0x12 }],
  q4_0: [18, { 1: 0x22 }],
  q4_1: [20, { 1: 0x20, 3: 0x2a }],
  q6_k: [210, { 209: 0x02 }],
  q5_0: [22, { 1: 0x1e }],
  q5_1: [24, { 1: 0x1c, 3: 0x2a }],
  q2_k: [84, { 81: 0x18, 83: 0x1c }],
  q3_k: [110, { 109: 0x12 }],
  q4_k: [144, { 1: 0x08, 3: 0x14 }],
  q5_k: [176, { 1: 0x04, 3: 0x14 }],
  iq4_nl: [18, { 1: 0x12 }],
  iq4_xs: [136, { 1: 0x01 }],
  mxfp4: [17, { 0: 0x78 }],
  tq1_0: [54, { 53: 0x2a }],
  tq2_0: [66, { 65: 0x28 }],
  q1_0: [18, { 1: 0x2a }],
  q2_0: [18, { 1: 0x28 }],
  pq2_0: [34, { 1: 0x28 }],
  ptq1_0: [28, { 27: 0x2a }],
  iq3_s: [110, { 1: 0x10 }],
  iq3_xxs: [98, { 1: 0x10 }],
  iq2_s: [82, { 1: 0x14 }],
  iq2_xs: [74, { 1: 0x14 }],
  iq2_xxs: [66, { 1: 0x14 }],
  iq1_m: [56, { 55: 0x20 }],
  iq1_s: [50, { 1: 0x20 }],
  nvfp4: [36, { 0: 0x06, 1: 0x0a, 2: 0x03, 3: 0x0c }],
};

export const FORMATS = Object.keys(EXPONENTS) as WeightFormat[];

/** Random bytes, so every code occurs, the extreme ones included. With `fill`, all but the exponents are that byte. */
export function randomMatrix(format: WeightFormat, elements: number, seed: number, fill?: number) {
  const random = seededRandom(seed);
  const [size, exponents] = EXPONENTS[format];
  // The top bit is a sign, except in MXFP4 and NVFP4.
  const freeBit = format.endsWith('fp4') ? 0 : 7;
  const byte = (index: number) =>
    index % size in exponents ? exponents[index % size] | (random(2) << freeBit) : (fill ?? random(256));
  return Buffer.from(Uint8Array.from({ length: byteSize(format, elements) }, (_, index) => byte(index)).buffer);
}

export interface RandomShape {
  hidden: number;
  feedForward: number;
  heads: number;
  keyHeads: number;
  headSize: number;
  /** Given to the matrices in turn. */
  formats: WeightFormat[];
}

export const AWKWARD_SHAPES: Record<string, RandomShape> = {
  'floats in odd sizes': {
    hidden: 261,
    feedForward: 77,
    heads: 7,
    keyHeads: 1,
    headSize: 10,
    formats: ['f32', 'f16', 'bf16'],
  },
  'rows that are not whole pieces': {
    hidden: 288,
    feedForward: 96,
    heads: 2,
    keyHeads: 2,
    headSize: 80,
    formats: ['q8_0', 'q4_0', 'q4_1'],
  },
};

/** The GGUF file of a two-layer llama whose vocabulary is not a whole number of panels. */
export async function randomLlama({ hidden, feedForward, heads, keyHeads, headSize, formats }: RandomShape) {
  const tensors: GgufTensor[] = [];
  let matrices = 0;
  const matrix = (name: string, ...shape: [number, number]) => {
    const type = formats[matrices++ % formats.length];
    tensors.push({ name: `${name}.weight`, type, shape, bytes: randomMatrix(type, shape[0] * shape[1], matrices) });
  };
  const gain = (name: string) => {
    const values = Float32Array.from({ length: hidden }, (_, index) => 0.5 + ((index * 37) % 64) / 64);
    tensors.push({ name: `${name}.weight`, type: 'f32', shape: [hidden], bytes: Buffer.from(values.buffer) });
  };
  matrix('token_embd', 371, hidden);
  gain('output_norm');
  for (const layer of ['blk.0', 'blk.1']) {
    gain(`${layer}.attn_norm`);
    gain(`${layer}.ffn_norm`);
    matrix(`${layer}.attn_q`, heads * headSize, hidden);
    matrix(`${layer}.attn_k`, keyHeads * headSize, hidden);
    matrix(`${layer}.attn_v`, keyHeads * headSize, hidden);
    matrix(`${layer}.attn_output`, hidden, heads * headSize);
    matrix(`${layer}.ffn_gate`, feedForward, hidden);
    matrix(`${layer}.ffn_up`, feedForward, hidden);
    matrix(`${layer}.ffn_down`, hidden, feedForward);
  }
  const metadata = {
    ...(await tinyGguf('llama')).metadata,
    'llama.embedding_length': hidden,
    'llama.feed_forward_length': feedForward,
    'llama.attention.head_count': heads,
    'llama.attention.head_count_kv': keyHeads,
    'llama.attention.key_length': headSize,
    'llama.rope.dimension_count': headSize,
  };
  return encodeGguf({ metadata, tensors });
}
