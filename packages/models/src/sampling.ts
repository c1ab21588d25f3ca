import { join } from 'node:path';
import type { RecommendedSampling } from '@tokenstep/core';
import type { Checkpoint } from './files/checkpoint';
import { FOLDER } from './files/folder';
import { readJson } from './files/json';
import { typed, type Metadata } from './quantize/gguf-writer';

interface Setting {
  readonly name: keyof RecommendedSampling;
  /** Its key in generation_config.json, and after `general.sampling.` in a GGUF file. */
  readonly json?: string;
  readonly gguf?: string;
  readonly isValid: (value: number) => boolean;
}

const isShare = (value: number): boolean => value > 0 && value <= 1;
const isCount = (value: number): boolean => Number.isInteger(value) && value > 0 && value <= 0x7fffffff;

const SETTINGS: readonly Setting[] = [
  { name: 'temperature', json: 'temperature', gguf: 'temp', isValid: (value) => value >= 0 },
  { name: 'topK', json: 'top_k', gguf: 'top_k', isValid: isCount },
  { name: 'topP', json: 'top_p', gguf: 'top_p', isValid: isShare },
  { name: 'minP', json: 'min_p', gguf: 'min_p', isValid: isShare },
  { name: 'typicalP', json: 'typical_p', isValid: isShare },
  { name: 'repeatPenalty', json: 'repetition_penalty', gguf: 'penalty_repeat', isValid: (value) => value > 0 },
  { name: 'penaltyLastN', gguf: 'penalty_last_n', isValid: isCount },
];

/** A value out of range is left out, since that is how these files turn a setting off: `top_k` may be 0 or -1. */
export async function readSampling({ kind, path, settings }: Checkpoint): Promise<RecommendedSampling> {
  const config = kind === 'gguf' ? undefined : await readJson(join(path, FOLDER.generationConfig));
  if (config?.get('do_sample') === false) return { temperature: 0 };
  const sampling: Partial<Record<Setting['name'], number>> = {};
  for (const { name, json, gguf, isValid } of SETTINGS) {
    const value = kind === 'gguf' ? gguf && settings.get(`general.sampling.${gguf}`) : json && config?.get(json);
    if (typeof value !== 'number' || !Number.isFinite(value) || !isValid(value)) continue;
    // GGUF holds 0.6 as a float32. Rounding gives it back, so that a file and its folder sample alike.
    sampling[name] = Number.isInteger(value) ? value : Number(value.toPrecision(6));
  }
  return sampling;
}

export function samplingMetadata(sampling: RecommendedSampling): Metadata {
  const metadata: Metadata = new Map();
  for (const { name, gguf, isValid } of SETTINGS) {
    const value = sampling[name];
    const encode = isValid === isCount ? typed.integer : typed.float;
    if (gguf && value !== undefined) metadata.set(`general.sampling.${gguf}`, encode(value));
  }
  return metadata;
}
