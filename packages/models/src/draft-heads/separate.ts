// llama.cpp's converter can write a model's prediction head as a GGUF file of its own, often named `mtp-*.gguf`. That has
// the model's settings, the head's layer, and copies of the token table and the output matrix.
import { TokenstepError } from '@tokenstep/core';
import { readGguf, type GgufFile } from '../files/gguf';
import { Settings } from '../files/settings';
import type { FileStamps } from '../files/stamps';

type Header = Pick<GgufFile, 'metadata' | 'tensors'>;

/** The settings in which a head and its model must agree. */
const SHARED_SETTINGS = ['embedding_length', 'attention.head_count', 'rope.freq_base', 'rope.dimension_count'];

export function isSeparateHead({ tensors }: Header): boolean {
  const has = (part: string): boolean => tensors.some(({ name }) => name.includes(part));
  return has('.nextn.') && !has('blk.0.');
}

/** The header of a model as it would be with the head in its own file. Any head that it has there gives way. */
export async function withSeparateHead(model: Header, headPath: string, stamps: FileStamps): Promise<Header> {
  const head = await readGguf(headPath, stamps);
  const architecture = model.metadata.text('general.architecture');
  const key = (name: string): string => `${architecture}.${name}`;
  const ownLayers = ({ metadata }: Header): number =>
    Number(metadata.get(key('block_count'))) - Number(metadata.get(key('nextn_predict_layers')) ?? 0);
  const layers = ownLayers(model);
  const agrees = (name: string): boolean => head.metadata.get(key(name)) === model.metadata.get(key(name));
  if (ownLayers(head) !== layers || !SHARED_SETTINGS.every(agrees)) {
    const message = `${headPath} is the prediction head of another model than ${model.metadata.path}: load it with its own.`;
    throw new TokenstepError('MODEL_MISMATCH', message);
  }

  const isOfHead = ({ name }: { name: string }): boolean => name.startsWith(`blk.${layers}.`);
  const counts = { [key('block_count')]: layers + 1, [key('nextn_predict_layers')]: 1 };
  return {
    metadata: new Settings(model.metadata.path, { ...model.metadata.values, ...counts }),
    tensors: [...model.tensors.filter((tensor) => !isOfHead(tensor)), ...head.tensors.filter(isOfHead)],
  };
}
