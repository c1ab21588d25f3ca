import type { ModelInfo } from '../contract/model';
import type { AdaptOptions, ControlVectorFile, Lora, SteeringVector } from '../contract/variant';
import { checkInteger, checkNumber, invalidArgument } from '../errors';
import { isRecord } from '../json';
import { checkOptionNames } from '../option-names';

/** The options of `adapt`, checked and copied, for an engine. */
export interface Adaptation {
  /** The LoRA adapters. */
  readonly loras: readonly Required<Lora>[];
  /** The steering vectors that were given as numbers. */
  readonly vectors: readonly Required<SteeringVector>[];
  /** Those that are in files. */
  readonly controlVectors: readonly (ControlVectorFile & { readonly scale: number })[];
}

export const NO_ADAPTATION: Adaptation = { loras: [], vectors: [], controlVectors: [] };

/** What a variant of a variant applies: all that its parent does, and then its own options. */
export function extendAdaptation(parent: Adaptation, options: AdaptOptions, info: ModelInfo): Adaptation {
  checkOptionNames('adapt', options, { lora: true, steer: true, signal: true });
  const { lora = [], steer = [] } = options;
  const given: unknown = steer;
  if (!Array.isArray(given) || !given.every(isRecord))
    throw invalidArgument('steer', 'an array of { layer, vector } or of { source }', given);
  const files = steer.filter((item) => 'source' in item).map((file) => readControlVector(file, info));
  const vectors = steer
    .filter((item): item is SteeringVector => !('source' in item))
    .map((item) => readVector(item, info));
  return {
    loras: [...parent.loras, ...[lora].flat().map(readLora)],
    vectors: [...parent.vectors, ...vectors],
    controlVectors: [...parent.controlVectors, ...files],
  };
}

/** Throws unless a model has a hidden state of this number. */
export function checkLayer(name: string, layer: number, { layers }: ModelInfo): number {
  checkInteger(name, layer, 0, layers);
  return layer;
}

/** A copy of a row of the residual stream. */
export function checkHidden(name: string, vector: ArrayLike<number>, { hiddenSize }: ModelInfo): Float32Array {
  const isRow = (vector as ArrayLike<number> | undefined)?.length === hiddenSize && typeof vector === 'object';
  const copy = isRow ? Float32Array.from(vector) : undefined;
  if (copy?.every(Number.isFinite)) return copy;
  throw invalidArgument(name, `an array of ${hiddenSize} finite numbers, as a hidden state of this model has`, vector);
}

function readLora(given: string | Lora): Required<Lora> {
  const lora = typeof given === 'string' ? { source: given } : given;
  if (!isRecord(lora)) throw invalidArgument('lora', 'a path, { source, scale }, or an array of those', lora);
  checkOptionNames('A LoRA adapter', lora, { source: true, scale: true });
  return { source: lora.source, scale: scaleOf(lora) };
}

function readVector(item: SteeringVector, info: ModelInfo): Required<SteeringVector> {
  checkOptionNames('A steering vector', item, { layer: true, vector: true, scale: true });
  const layer = checkLayer('layer', item.layer, info);
  return { layer, vector: checkHidden('vector', item.vector, info), scale: scaleOf(item) };
}

function readControlVector(file: ControlVectorFile, info: ModelInfo): Adaptation['controlVectors'][number] {
  checkOptionNames('A control vector', file, { source: true, scale: true, layers: true });
  const given: unknown = file.layers ?? [];
  if (!Array.isArray(given)) throw invalidArgument('layers', 'an array of layers', given);
  const layers = file.layers?.map((layer) => checkLayer('layers', layer, info));
  return { source: file.source, scale: scaleOf(file), layers };
}

function scaleOf({ scale = 1 }: { readonly scale?: number }): number {
  checkNumber('scale', scale);
  return scale;
}
