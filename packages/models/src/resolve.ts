import type { LoadOptions } from '@tokenstep/core';
import { checkOptionNames, invalidArgument } from '@tokenstep/core/authoring';
import { expandPath } from './files/paths';
import { isText } from './files/settings';
import { fetchModel } from './hub/fetch-model';
import { parseReference } from './hub/reference';

/** The options of {@link resolveModel}. */
export interface ResolveOptions extends Pick<LoadOptions, 'signal' | 'onProgress'> {
  /** Whether to read the headers of a model on the hub first, and refuse one that could not run. Default: false. */
  readonly check?: boolean;
}

/** The local file or folder of a source, which is downloaded first if it is on the hub and not yet in the cache. */
export async function resolveModel(source: string, options: ResolveOptions = {}): Promise<string> {
  checkOptionNames('resolveModel', options, { signal: true, onProgress: true, check: true });
  return resolveFiles(source, options);
}

/** @param folderFiles - What to download if the source names no GGUF file. Default: a model's files. */
export async function resolveFiles(
  source: string,
  options: ResolveOptions,
  folderFiles?: readonly string[],
): Promise<string> {
  if (!isText(source) || source === '')
    throw invalidArgument('source', 'a .gguf file, a model folder or hf:owner/repo', source);
  options.signal?.throwIfAborted();
  const reference = parseReference(source);
  if (!reference) return expandPath(source);
  if (folderFiles?.length === 0 && reference.file === undefined && reference.tag === undefined)
    throw invalidArgument('source', 'a file on the hub, as in hf:owner/repo/file.gguf', source);
  return fetchModel({ ...reference, folderFiles, isChecked: options.check }, options);
}
