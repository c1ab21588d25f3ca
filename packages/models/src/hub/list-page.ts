import { isRecord } from '@tokenstep/core/authoring';
import { isText } from '../files/settings';
import { LIMITS } from '../limits';
import { RequestFailure } from './failure';
import type { HttpResponse } from './transport';

/** One page of a repository's list of files. */
export interface ListPage {
  readonly names: string[];
  /** The address of the next page, unless this is the last. */
  readonly next?: string;
}

/** Reads a page of a tree, which is a list of files and folders, or a model's description, which has its `siblings`. */
export async function readListPage(response: HttpResponse): Promise<ListPage> {
  const page = await readJsonBody(response);
  const entries = isRecord(page) ? page.siblings : page;
  if (!Array.isArray(entries)) throw notAList();
  const files = entries.filter(isRecord).filter(({ type }) => type !== 'directory');
  return {
    names: files.map(({ path, rfilename }) => path ?? rfilename).filter(isText),
    next: /<([^<>]*)>[^<]*;\s*rel="?next\b/.exec(response.headers.get('link') ?? '')?.[1],
  };
}

async function readJsonBody({ body }: HttpResponse): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > LIMITS.headerBytes) throw notAList();
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    throw notAList();
  }
}

function notAList(): RequestFailure {
  const remedy = 'check that HF_ENDPOINT is a Hugging Face hub or mirror';
  return new RequestFailure('the answer is not a list of files', remedy);
}
