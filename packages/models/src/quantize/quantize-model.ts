import { stat } from 'node:fs/promises';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { checkChoice, checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import { invalidModel, unsupportedModel } from '../errors';
import { readGguf } from '../files/gguf';
import { expandPath } from '../files/paths';
import { isText } from '../files/settings';
import { byteSize, elementCount, fitsFormat } from '../files/tensor';
import { writeWhole } from '../files/write';
import { openModel, type OpenedModel } from '../open-model';
import { resolveModel } from '../resolve';
import { decodeFloats, encodeBlocks, type QuantizedFormat } from './encode';
import { sourceFromFolder } from './from-folder';
import { ggufChunks, typed, type OutputTensor } from './gguf-writer';
import { floatFormatOf, readChunks, type InputTensor, type Source } from './source';

/** How to quantise a model. */
export interface QuantizeOptions {
  /** The format of the matrices. The token table and the output matrix get Q8_0 under either. */
  type: 'q8_0' | 'q4_0';
  /** Stops the work, which then rejects with the signal's reason and leaves no file. */
  signal?: AbortSignal;
  /** Called as bytes are downloaded, and then with the stage `'load'` as tensors are written. */
  onProgress?: LoadOptions['onProgress'];
}

/** llama.cpp's numbers for `general.file_type`. */
const FILE_TYPES = { q8_0: 7, q4_0: 2 };

/** Tensors with rows that llama.cpp takes only as float32. */
const STAYS_FLOAT = /position_embd|ffn_gate_inp|ssm_conv1d/;

/**
 * Writes a model with float weights as a quantised GGUF file, which llama.cpp loads too. It holds a few megabytes of
 * weights at a time. `output` appears, or is replaced, only when the file is whole.
 */
export async function quantizeModel(source: string, output: string, options: QuantizeOptions): Promise<void> {
  checkOptionNames('quantizeModel', options, { type: true, signal: true, onProgress: true });
  const { type, signal, onProgress } = options;
  checkChoice('type', type, ['q8_0', 'q4_0']);
  if (!isText(output) || !/\.gguf$/i.test(output)) throw invalidArgument('output', 'a path that ends in .gguf', output);
  const [path, target] = [await resolveModel(source, { signal, onProgress, check: true }), expandPath(output)];
  const model = await openModel(path);
  const { metadata, tensors } = await readSource(path, model).finally(() => model.checkUnchanged());
  await checkNotInput(target, [path, ...filesOf(tensors)]);

  metadata.set('general.file_type', typed.count(FILE_TYPES[type])).set('general.quantization_version', typed.count(2));
  const converted = tensors.map((tensor) => convert(path, tensor, type));
  const totalBytes = converted.reduce((total, { format, shape }) => total + byteSize(format, elementCount(shape)), 0);
  let bytes = 0;
  const watched = converted.map((tensor) => ({
    ...tensor,
    async *chunks() {
      for await (const chunk of tensor.chunks()) {
        signal?.throwIfAborted();
        yield chunk;
        onProgress?.({ stage: 'load', name: source, bytes: (bytes += chunk.length), totalBytes });
      }
    },
  }));
  await writeWhole(target, fromOneModel(ggufChunks(metadata, watched), model));
}

/** Fails before the output gets its name, if the model's files changed while the chunks were made. */
async function* fromOneModel(chunks: AsyncIterable<Uint8Array>, model: OpenedModel): AsyncIterable<Uint8Array> {
  try {
    yield* chunks;
  } catch (error) {
    // A file that changes may also look truncated or corrupt.
    if (error instanceof TokenstepError) await model.checkUnchanged();
    throw error;
  }
  await model.checkUnchanged();
}

async function readSource(path: string, model: OpenedModel): Promise<Source> {
  return (await stat(path)).isDirectory() ? sourceFromFolder(path, model) : sourceFromGguf(path, model);
}

async function sourceFromGguf(path: string, { plan }: OpenedModel): Promise<Source> {
  const turned = plan.weights.find(({ columnStride }) => columnStride);
  if (turned)
    throw unsupportedModel(
      path,
      `${turned.name} stored column by column in a model to be quantised`,
      'quantise it as it loads',
    );
  const { encoded, tensors } = await readGguf(path);
  return {
    metadata: new Map(encoded),
    tensors: tensors.map((stored) => ({ name: stored.name, shape: stored.shape, stored })),
  };
}

function filesOf(tensors: readonly InputTensor[]): string[] {
  return tensors.flatMap(({ stored }) => (stored instanceof Float32Array ? [] : stored.path));
}

/** By what the names lead to, since links give one file many. */
async function checkNotInput(target: string, inputs: readonly string[]): Promise<void> {
  const existing = await stat(target, { bigint: true }).catch(() => undefined);
  for (const input of existing ? new Set(inputs) : []) {
    const { dev, ino } = await stat(input, { bigint: true });
    if (dev === existing?.dev && ino === existing.ino)
      throw new TokenstepError('INVALID_ARGUMENT', `${target} is the model that is being read: choose another output.`);
  }
}

/** The same choice of formats as the load option `quantize` makes. */
function convert(path: string, tensor: InputTensor, type: QuantizedFormat): OutputTensor {
  const { name, shape } = tensor;
  const stored = floatFormatOf(tensor);
  const wanted =
    shape.length < 2 || STAYS_FLOAT.test(name) ? 'f32' : /^(token_embd|output)\./.test(name) ? 'q8_0' : type;
  if (!fitsFormat(wanted, shape.at(-1) ?? 1)) return { name, shape, format: stored, chunks: () => readChunks(tensor) };
  async function* chunks(): AsyncIterable<Uint8Array> {
    for await (const chunk of readChunks(tensor)) {
      const values = decodeFloats(stored, chunk);
      const bytes = wanted === 'f32' ? new Uint8Array(values.buffer) : encodeBlocks(wanted, values);
      if (!bytes) throw invalidModel(path, `has a value in ${name} that is not a number or is too large`);
      yield bytes;
    }
  }
  return { name, shape, format: wanted, chunks };
}
