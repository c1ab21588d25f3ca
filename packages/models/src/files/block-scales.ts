// FP8 matrices, and MXFP4 in safetensors, keep their scales in tensors of their own. Here each pair becomes one tensor.
import { invalidModel } from '../errors';
import { isIndex, type Settings } from './settings';
import { elementCount, type BlockScales, type StoredTensor } from './tensor';

/** The types that scales may have, and the backends' names for them. */
const SCALE_FORMATS = new Map([
  ['f32', 'f32'],
  ['f16', 'f16'],
  ['bf16', 'bf16'],
  ['f8_e8m0', 'e8m0'],
]);

const MXFP4_INPUTS = 32;

/** Refuses every `quantization_config` but those of FP8 and MXFP4. */
export function checkQuantization(config: Settings): void {
  if (!config.has('quantization_config')) return;
  const quantization = config.section('quantization_config');
  if (!quantization.has('quant_method')) config.allowOnly('quantization_config');
  const method = quantization.get('quant_method');
  if (method !== undefined && method !== 'fp8' && method !== 'mxfp4') {
    const feature = `a quantization_config with quant_method = ${JSON.stringify(method).slice(0, 60)}`;
    config.refuse(feature, 'use a folder in FP8, MXFP4 or floats, or a GGUF file');
  }
}

/** A folder's tensors, with each scale taken into the matrix that it belongs to. */
export function joinFolderScales(tensors: readonly StoredTensor[], config: Settings): StoredTensor[] {
  const block = config.section('quantization_config').list('weight_block_size', isIndex, []);
  // The scales of activations are for engines that round those to FP8 too.
  const weights = tensors.filter(({ name }) => !/[._]activation_scale$/.test(name));
  return joinPairs(weights, ({ name, type }) => {
    if (type === 'f8_e4m3') return { scales: `${name}_scale_inv`, join: (pair) => joinFp8(...pair, block) };
    if (type === 'u8' && name.endsWith('_blocks'))
      return { scales: name.replace(/blocks$/, 'scales'), join: joinMxfp4 };
    return undefined;
  });
}

/** The same for a GGUF file, in which an FP8 tensor has a scale for each of its equal runs of rows. */
export function joinGgufScales(tensors: readonly StoredTensor[]): StoredTensor[] {
  function join([matrix, scales]: Pair): StoredTensor {
    const blockRows = elementCount(matrix.shape.slice(0, -1)) / elementCount(scales.shape);
    return withScales(matrix, scales, SCALE_FORMATS.get(scales.type), [blockRows, matrix.shape.at(-1) ?? 1]);
  }
  return joinPairs(tensors, ({ name, type }) =>
    type === 'f8_e4m3' && name.endsWith('.weight') ? { scales: name.replace(/weight$/, 'scale'), join } : undefined,
  );
}

type Pair = [matrix: StoredTensor, scales: StoredTensor];

function joinPairs(
  tensors: readonly StoredTensor[],
  partnerOf: (tensor: StoredTensor) => { scales: string; join(pair: Pair): StoredTensor } | undefined,
): StoredTensor[] {
  const byName = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  const taken = new Set<StoredTensor>();
  const joined = tensors.map((tensor) => {
    const partner = partnerOf(tensor);
    const scales = partner && byName.get(partner.scales);
    if (!scales) return tensor;
    taken.add(scales);
    return partner.join([tensor, scales]);
  });
  return joined.filter((tensor) => !taken.has(tensor));
}

/** There is a scale for each block, of which the last may be short, or else one for each matrix. */
function joinFp8(matrix: StoredTensor, scales: StoredTensor, block: readonly number[]): StoredTensor {
  const [rows = 1, columns = 1] = matrix.shape.slice(-2);
  const matrices = elementCount(matrix.shape.slice(0, -2));
  const isWhole = elementCount(scales.shape) === matrices;
  const [blockRows = rows, blockColumns = columns] = isWhole ? [] : block;
  if (matrices > 1 && rows % blockRows !== 0)
    throw invalidModel(matrix.path, `has experts in ${matrix.name} that are not whole blocks`);
  return withScales(matrix, scales, SCALE_FORMATS.get(scales.type), [blockRows, blockColumns]);
}

/** The codes are `[..., blocks, 16]` bytes, and each block has one byte for its scale. */
function joinMxfp4([codes, scales]: Pair): StoredTensor {
  const [blocks = 0, bytes] = codes.shape.slice(-2);
  if (bytes !== MXFP4_INPUTS / 2) throw invalidModel(codes.path, `has blocks in ${codes.name} that are not MXFP4's`);
  const shape = [...codes.shape.slice(0, -2), blocks * MXFP4_INPUTS];
  const matrix = { ...codes, name: codes.name.replace(/_blocks$/, ''), type: 'e2m1', shape };
  return withScales(matrix, scales, scales.type === 'u8' ? 'e8m0' : undefined, [1, MXFP4_INPUTS]);
}

function withScales(
  matrix: StoredTensor,
  { name, path, offset, shape }: StoredTensor,
  format: string | undefined,
  [blockRows, blockColumns]: readonly number[],
): StoredTensor {
  const matrixColumns = matrix.shape.at(-1) ?? 1;
  const rows = elementCount(matrix.shape.slice(0, -1));
  const blocks = Math.ceil(rows / blockRows) * Math.ceil(matrixColumns / blockColumns);
  if (format === undefined || !Number.isInteger(blockRows) || blocks !== elementCount(shape))
    throw invalidModel(path, `has a ${name} that is not one scale for each block of its matrix`);
  const scales: BlockScales = {
    path,
    offset,
    format,
    blockRows,
    blockColumns,
    matrixOffset: matrix.offset,
    matrixColumns,
  };
  return { ...matrix, scales };
}
