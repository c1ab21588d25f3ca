// GGUF files in the shapes of real models, for timing only. All the matrices of a file are the same random bytes, so it
// is small and quick to write, while a backend still holds and reads each matrix apart.
import { appendFileSync, writeFileSync } from 'node:fs';
import type { WeightFormat } from '@tokenstep/models';
import { byteSize } from '../packages/models/src/files/tensor';
import { encodeGguf, tinyGguf, type GgufTensor } from '../test/support/gguf';
import { randomMatrix } from '../test/support/random-model';

export interface LlamaShape {
  readonly vocabulary: number;
  readonly layers: number;
  readonly hidden: number;
  readonly feedForward: number;
  readonly heads: number;
  readonly keyHeads: number;
}

export const LLAMA_SHAPES: Record<string, LlamaShape> = {
  '8B': { vocabulary: 128_256, layers: 32, hidden: 4096, feedForward: 14_336, heads: 32, keyHeads: 8 },
  '1B': { vocabulary: 128_256, layers: 16, hidden: 2048, feedForward: 8192, heads: 32, keyHeads: 8 },
  tiny: { vocabulary: 400, layers: 1, hidden: 256, feedForward: 256, heads: 2, keyHeads: 1 },
};

export async function writeRandomLlama(path: string, shape: LlamaShape, type: WeightFormat): Promise<void> {
  const { vocabulary, layers, hidden, feedForward, heads, keyHeads } = shape;
  const keys = (hidden / heads) * keyHeads;
  const ones = Buffer.from(new Float32Array(hidden).fill(1).buffer);
  const norm = (name: string): GgufTensor => ({ name: `${name}.weight`, type: 'f32', shape: [hidden], bytes: ones });
  // With no bytes of their own, they all start where the file's listed data ends.
  const matrix = (name: string, ...size: number[]): GgufTensor => {
    return { name: `${name}.weight`, type, shape: size, bytes: Buffer.alloc(0) };
  };
  const blocks = Array.from({ length: layers }, (_, layer) => `blk.${layer}`);
  const tensors = [
    ...['output_norm', ...blocks.flatMap((block) => [`${block}.attn_norm`, `${block}.ffn_norm`])].map(norm),
    matrix('token_embd', vocabulary, hidden),
    matrix('output', vocabulary, hidden),
    ...blocks.flatMap((block) => [
      matrix(`${block}.attn_q`, hidden, hidden),
      matrix(`${block}.attn_k`, keys, hidden),
      matrix(`${block}.attn_v`, keys, hidden),
      matrix(`${block}.attn_output`, hidden, hidden),
      matrix(`${block}.ffn_gate`, feedForward, hidden),
      matrix(`${block}.ffn_up`, feedForward, hidden),
      matrix(`${block}.ffn_down`, hidden, feedForward),
    ]),
  ];
  const metadata = {
    ...(await tinyGguf('llama')).metadata,
    'llama.block_count': layers,
    'llama.context_length': 32_768,
    'llama.embedding_length': hidden,
    'llama.feed_forward_length': feedForward,
    'llama.attention.head_count': heads,
    'llama.attention.head_count_kv': keyHeads,
    'llama.attention.key_length': hidden / heads,
    'llama.attention.value_length': hidden / heads,
    'llama.rope.dimension_count': hidden / heads,
  };
  writeFileSync(path, encodeGguf({ metadata, tensors }));
  // A prime number of pieces, so that the rows of a matrix differ.
  const pattern = randomMatrix(type, 256 * 8191, 1);
  for (let left = byteSize(type, vocabulary * hidden); left > 0; left -= pattern.length) appendFileSync(path, pattern);
}
