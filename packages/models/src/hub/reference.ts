import { existsSync } from 'node:fs';
import { invalidArgument } from '@tokenstep/core/authoring';

export interface HubReference {
  /** `owner/repo` */
  readonly repo: string;
  /** A branch, a tag or a commit. */
  readonly revision: string;
  /** The path of a GGUF file in it. */
  readonly file?: string;
  /** Or a part of that file's name, such as `Q4_K_M`. */
  readonly tag?: string;
  /** With neither: the files of a folder that is not a model's, such as an adapter's. */
  readonly folderFiles?: readonly string[];
  /** Whether to refuse a model that could not run, before its weights are downloaded. */
  readonly isChecked?: boolean;
}

const HOST = /^(https?:\/\/)?(www\.)?(huggingface|hf)\.co\//i;
const NAME = /^\w[\w.-]*$/;
const FORMS = 'hf:owner/repo, hf:owner/repo:Q4_K_M or hf:owner/repo/file.gguf';

/** Undefined for a path on this machine. A reference's parts become paths in the cache, so none may climb out of it. */
export function parseReference(source: string): HubReference | undefined {
  const text = source.trim();
  const isAddress = HOST.test(text) && !existsSync(source);
  if (!isAddress && !text.startsWith('hf:')) {
    if (!/^https?:\/\//i.test(text)) return undefined;
    throw invalidArgument('An address', "on huggingface.co (download any other, and give the file's path)", source);
  }
  const reference = isAddress ? fromAddress(text.replace(HOST, '')) : fromName(text.replace(/^hf:(\/\/)?/, ''));
  if (reference && isSound(reference)) return reference;
  const expected = isAddress ? `the address of a model's page or of a GGUF file, or ${FORMS}` : FORMS;
  throw invalidArgument('A hub source', expected, source);
}

function fromName(text: string): HubReference {
  const [, place = text, tag]: (string | undefined)[] = /^([^/]*\/[^/]*):(\w[\w.-]*)$/.exec(text) ?? [];
  const [owner, name = '', ...path] = place.replace(/\/$/, '').split('/');
  return { repo: `${owner}/${name}`, revision: 'main', file: path.length > 0 ? path.join('/') : undefined, tag };
}

/** What follows the host in a browser's address bar, or in a download link. */
function fromAddress(text: string): HubReference | undefined {
  const [address, query] = text.replace(/#.*/s, '').split('?');
  const place = decoded(address)?.replace(/\/$/, '');
  if (place === undefined || /^(datasets|spaces|collections|papers)\//.test(place)) return undefined;
  // The hub's viewer of a GGUF file's header opens over the model's page.
  const shown = [new URLSearchParams(query).get('show_file_info')].find((name) => name && isGgufPath(name));
  const inRevision = /^([^/]+\/[^/]+)\/(?:blob|resolve|raw|tree)\/(refs\/pr\/\d+|[^/]+)(?:\/(.+))?$/.exec(place);
  if (!inRevision) return { ...fromName(place), ...(shown && { file: shown }) };
  const [repo, revision, path] = [inRevision[1], inRevision[2], inRevision.at(3)];
  // Any of a folder's own files stands for the folder.
  const isOfFolder = /^[^/]+\.(json|safetensors|jinja|md)$/.test(path ?? '');
  return { repo, revision, file: shown ?? (isOfFolder ? undefined : path) };
}

function decoded(address: string): string | undefined {
  try {
    return decodeURIComponent(address);
  } catch {
    return undefined;
  }
}

function isSound({ repo, revision, file }: HubReference): boolean {
  const names = [repo, revision].flatMap((path) => path.split('/'));
  return names.every((name) => NAME.test(name)) && (file === undefined || isGgufPath(file));
}

export function isGgufPath(file: string): boolean {
  return /\.gguf$/i.test(file) && file.split('/').every((part) => /^[^\\:\0]+$/.test(part) && !/^\.\.?$/.test(part));
}

export function isCommit(text: string): boolean {
  return /^[0-9a-f]{40}$/.test(text);
}
