import { invalidArgument } from '@tokenstep/core';

export interface HubReference {
  /** `owner/repo` */
  readonly repo: string;
  /** The path of a GGUF file in it. */
  readonly file?: string;
}

/** Reads `hf:owner/repo[/file]`. Its parts become paths in the cache, so none may climb out of it. */
export function parseReference(source: string): HubReference {
  const [owner, name = '', ...path] = source.slice('hf:'.length).replace(/\/$/, '').split('/');
  const file = path.length > 0 ? path.join('/') : undefined;
  if (![owner, name].every((part) => /^\w[\w.-]*$/.test(part)) || (file !== undefined && !isGgufPath(file))) {
    throw invalidArgument('A hub source', 'hf:owner/repo or hf:owner/repo/file.gguf', source);
  }
  return { repo: `${owner}/${name}`, file };
}

export function isGgufPath(file: string): boolean {
  return /\.gguf$/i.test(file) && file.split('/').every((part) => /^[^\\:\0]+$/.test(part) && !/^\.\.?$/.test(part));
}
