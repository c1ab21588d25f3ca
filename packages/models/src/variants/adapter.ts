import { invalidModel, unsupportedModel } from '../errors';
import { readBytes } from '../files/read';
import { byteSize, elementCount, type StoredTensor } from '../files/tensor';
import { decodeFloats } from '../quantize/encode';

/** A LoRA adapter whose headers have been read, from either kind of file. */
export interface Adapter {
  readonly kind: 'gguf' | 'folder';
  readonly path: string;
  /** GGUF's name for the family that it was made for. A PEFT folder does not say. */
  readonly architecture?: string;
  /** By the name that GGUF gives the matrix that each changes. */
  readonly pairs: ReadonlyMap<string, LoraPair>;
}

/** A change of `scale * up * down` to a matrix. */
export interface LoraPair {
  /** [rank, inputs] */
  readonly down: StoredTensor;
  /** [outputs, rank] */
  readonly up: StoredTensor;
  readonly scale: number;
}

/** Finds the `up` of each `down`, and refuses any other tensor. `halfOf` gives a half's module, and which half it is. */
export function pairUp(
  tensors: readonly StoredTensor[],
  halfOf: (name: string) => readonly [module: string, isDown: boolean] | undefined,
): Map<string, Omit<LoraPair, 'scale'>> {
  const halves = new Map<string, { down?: StoredTensor; up?: StoredTensor }>();
  for (const tensor of tensors) {
    const half = halfOf(tensor.name);
    if (!half || tensor.shape.length !== 2) throw unsupportedChange(tensor.path, `the tensor ${tensor.name}`);
    halves.set(half[0], { ...halves.get(half[0]), [half[1] ? 'down' : 'up']: tensor });
  }
  const pairs = new Map<string, Omit<LoraPair, 'scale'>>();
  for (const [module, { down, up }] of halves) {
    const { path } = (down ?? up) as StoredTensor;
    if (!down || !up || down.shape[0] !== up.shape[1] || down.shape[0] === 0)
      throw invalidModel(path, `does not have two matrices of the same rank for ${module}`);
    pairs.set(module, { down, up });
  }
  return pairs;
}

export function unsupportedChange(path: string, feature: string): Error {
  return unsupportedModel(path, feature, 'merge the adapter into its base model, and load the result');
}

export async function readFloats({ name, path, offset, type, shape }: StoredTensor): Promise<Float32Array> {
  if (type !== 'f32' && type !== 'f16' && type !== 'bf16')
    throw unsupportedModel(path, `the type ${type.toUpperCase()} for ${name}`, 'store it as F32, F16 or BF16');
  const values = decodeFloats(type, await readBytes(path, offset, byteSize(type, elementCount(shape))));
  if (!values.every(Number.isFinite)) throw invalidModel(path, `has a value in ${name} that is not a finite number`);
  return values;
}
