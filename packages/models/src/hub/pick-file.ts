import { partOf } from '../files/gguf-parts';
import { isGgufPath } from './reference';

/** Files that lie beside a model under the same tag: vision towers, importance matrices and draft models. */
const COMPANION = /mmproj|imatrix|mtp-|eagle3-|dflash-|dspark-/;

/** The GGUF files that are models, each split one by its first part. */
export function modelFiles(names: readonly string[]): string[] {
  const isModel = (name: string): boolean => !COMPANION.test(name.slice(name.lastIndexOf('/') + 1));
  return names.filter((name) => isGgufPath(name) && isModel(name) && partOf(name).number === 1);
}

/**
 * As in llama.cpp, the first model whose path has `tag`, in any case, before a dot or a dash. But the tag must also
 * start a word, so that F16 does not pick BF16, nor Q2_0 TQ2_0.
 */
export function pickFile(names: readonly string[], tag: string): string | undefined {
  const pattern = new RegExp(`(^|[^a-z0-9])${tag.replaceAll('.', '\\.')}[.-]`, 'i');
  return modelFiles(names)
    .sort()
    .find((name) => pattern.test(name));
}
