// Fills a design with random weights, as a GGUF file, by default in bench/models.
import { mkdir, writeFile } from 'node:fs/promises';
import { Readable } from 'node:stream';
import type { WeightFormat } from '@tokenstep/models';
import { readGguf } from '../packages/models/src/files/gguf';
import { isIndex, isText } from '../packages/models/src/files/settings';
import { byteSize, elementCount, fitsFormat } from '../packages/models/src/files/tensor';
import { ggufChunks, typed, type OutputTensor } from '../packages/models/src/quantize/gguf-writer';
import { TOKEN_TYPES } from '../packages/models/src/tokenizer/from-gguf';
import { randomMatrix } from '../test/support/random-model';
import { fixture } from '../test/support/sources';
import type { Design } from './shapes';

const [TOKENS, TYPES] = ['tokenizer.ggml.tokens', 'tokenizer.ggml.token_type'];

/** Vectors in all but their shape. */
const CONSTANT = /^ssm_(a|d|norm)$|\.bias$/;
/** The matrices that llama-quantize leaves as they are. */
const UNQUANTIZED = /^(ssm_conv1d|shortconv\.conv|ffn_gate_inp)$/;

const patterns = new Map<WeightFormat, Buffer>();

function randomBytes(format: WeightFormat): Buffer {
  // A prime number of pieces, so that the rows of a matrix differ.
  const pattern = patterns.get(format) ?? randomMatrix(format, 256 * 8191, 1);
  patterns.set(format, pattern);
  return pattern;
}

function randomTensor(
  prefix: string,
  stem: string,
  shape: number[],
  wanted: WeightFormat,
  values?: Float32Array,
): OutputTensor {
  const name = prefix + stem + (/^ssm_[ad]$|\.(bias|scale)$/.test(stem) ? '' : '.weight');
  const isConstant = shape.length === 1 || CONSTANT.test(stem);
  // As in llama-quantize, rows that are not whole blocks of Q4_K get Q5_0.
  const quantized = fitsFormat(wanted, shape[shape.length - 1]) ? wanted : 'q5_0';
  const format = isConstant || UNQUANTIZED.test(stem) ? 'f32' : quantized;
  // The rate of a decay is negative.
  const floats = values ?? (isConstant ? Float32Array.of(stem === 'ssm_a' ? -0.1 : 1) : undefined);
  const fill = floats ? Buffer.from(floats.buffer) : randomBytes(format);
  return {
    name,
    format,
    shape,
    chunks: () => Readable.from(Buffer.alloc(byteSize(format, elementCount(shape)), fill)),
  };
}

export async function writeShape(name: string, design: Design, format: WeightFormat = 'q4_k'): Promise<void> {
  const file = new URL(`models/${name}.gguf`, import.meta.url);
  await mkdir(new URL('.', file), { recursive: true });
  await writeDesign(file, design, format);
}

export async function writeDesign(file: string | URL, design: Design, format: WeightFormat): Promise<void> {
  const { vocabulary, hidden, layers, outside = { output_norm: [hidden] } } = design;
  const tensorsOf = (prefix: string, shapes: Record<string, number[]>): OutputTensor[] =>
    Object.entries(shapes).map(([stem, shape]) =>
      randomTensor(prefix, stem, shape, design.formatOf?.(stem) ?? format, design.valuesOf?.(stem)),
    );
  const tensors = tensorsOf('', { token_embd: [vocabulary, hidden], ...outside });
  for (let index = 0; index < layers; index++) tensors.push(...tensorsOf(`blk.${index}.`, design.layer(index)));

  const tiny = await readGguf(fixture(`tiny/${design.tiny}.gguf`));
  const architecture = tiny.metadata.text('general.architecture');
  const metadata = new Map(tiny.encoded);
  const settings = {
    ...design.settings,
    block_count: layers,
    embedding_length: hidden,
    context_length: 32_768,
    vocab_size: vocabulary,
  };
  for (const [key, value] of Object.entries(settings))
    metadata.set(`${architecture}.${key}`, Array.isArray(value) ? typed.integers(value) : typed.count(value));
  const [tokens, types] = [tiny.metadata.list(TOKENS, isText), tiny.metadata.list(TYPES, isIndex)];
  while (tokens.length < vocabulary) types[tokens.push(`<${tokens.length}>`) - 1] = TOKEN_TYPES.normal;
  metadata.delete('tokenizer.ggml.scores');
  metadata.set(TOKENS, typed.texts(tokens)).set(TYPES, typed.integers(types));

  await writeFile(file, ggufChunks(metadata, tensors));
}
