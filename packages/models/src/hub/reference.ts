import { invalidArgument } from '@tokenstep/core';

export interface HubReference {
  /** `owner/repo` */
  readonly repo: string;
  /** The path of a GGUF file in it. */
  readonly file?: string;
  /** Or a part of that file's name, such as `Q4_K_M`. */
  readonly tag?: string;
}

/** Reads `hf:owner/repo[/file]` or `hf:owner/repo:tag`. Its parts become paths in the cache, so none may climb out of it. */
export function parseReference(source: string): HubReference {
  const [, place = source, tag]: (string | undefined)[] = /^(hf:[^/]*\/[^/]*):(\w[\w.-]*)$/.exec(source) ?? [];
  const [owner, name = '', ...path] = place.slice('hf:'.length).replace(/\/$/, '').split('/');
  const file = path.length > 0 ? path.join('/') : undefined;
  if (![owner, name].every((part) => /^\w[\w.-]*$/.test(part)) || (file !== undefined && !isGgufPath(file))) {
    throw invalidArgument('A hub source', 'hf:owner/repo, hf:owner/repo:Q4_K_M or hf:owner/repo/file.gguf', source);
  }
  return { repo: `${owner}/${name}`, file, tag };
}

export function isGgufPath(file: string): boolean {
  return /\.gguf$/i.test(file) && file.split('/').every((part) => /^[^\\:\0]+$/.test(part) && !/^\.\.?$/.test(part));
}
