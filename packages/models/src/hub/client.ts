import { TokenstepError } from '@tokenstep/core';
import { isText } from '../files/settings';
import { LIMITS } from '../limits';
import { RequestFailure } from './failure';
import { readListPage, type ListPage } from './list-page';
import { isCommit } from './reference';
import { isHub, refusal } from './refusal';
import { PATIENT, retrying, type Patience } from './retry';
import { isWebAddress, type HubSettings } from './settings';
import { send, type HttpRequest, type HttpResponse } from './transport';

/** What the hub says of one file. */
export interface RemoteFile {
  readonly name: string;
  readonly commit: string;
  /** Its name in the cache. */
  readonly etag: string;
  /** The hub's own word for its contents: a SHA-256, or the SHA-1 that git gives a blob. */
  readonly hash?: string;
  readonly size?: number;
}

/** A file that is too large for one response is asked for in ranges of this many bytes. */
const RANGE_BYTES = 1 << 30;

/** Ranges and sizes count the bytes of the file, so it must not be compressed on the way. */
const COMMON_HEADERS = { 'accept-encoding': 'identity', 'user-agent': 'tokenstep' };

/** Requests for one repository. */
export class HubClient {
  constructor(
    private readonly settings: HubSettings,
    readonly repo: string,
    private readonly signal?: AbortSignal,
  ) {}

  /** Undefined if the repository has no such file. */
  describe(name: string, revision: string, patience: Patience = PATIENT): Promise<RemoteFile | undefined> {
    return retrying(() => this.describeOnce(name, revision), patience, this.signal);
  }

  /**
   * One try at the file from byte `start`, or from its beginning if the server does not do ranges. The body may end
   * before the file does.
   */
  async open(remote: RemoteFile, start: number): Promise<{ start: number; body: AsyncIterable<Uint8Array> }> {
    const { name, commit, size = 0 } = remote;
    const isHuge = size > LIMITS.responseBytes;
    const last = isHuge ? Math.min(start + RANGE_BYTES, size) - 1 : '';
    const headers = isHuge || start > 0 ? { range: `bytes=${start}-${last}` } : undefined;
    const timeout = this.settings.downloadTimeout;
    const [response] = await this.follow(this.fileUrl(name, commit), { method: 'GET', headers, timeout });
    if (isHuge && (response.status === 400 || response.status === 413)) {
      response.discard();
      throw new TokenstepError(
        'DOWNLOAD_FAILED',
        `${name} of hf:${this.repo} is over 50 GB, and the hub does not send it without Xet (HTTP ${response.status}): run hf download ${this.repo} "${name}", which fills the same cache, and load it again.`,
      );
    }
    if (response.status >= 300) throw refusal(response, name, this.repo, this.settings);
    const range = /^bytes (\d+)-/.exec(response.headers.get('content-range') ?? '');
    return { start: response.status === 206 && range ? Math.min(start, Number(range[1])) : 0, body: response.body };
  }

  /** One try at some bytes of a file. A server that does not do ranges sends the start, which is all that is read. */
  async readRange({ name, commit }: RemoteFile, offset: number, length: number): Promise<Buffer> {
    const headers = { range: `bytes=${offset}-${offset + length - 1}` };
    const timeout = this.settings.downloadTimeout;
    const [response] = await this.follow(this.fileUrl(name, commit), { method: 'GET', headers, timeout });
    if (response.status >= 300) throw refusal(response, name, this.repo, this.settings);
    const skipped = response.status === 206 ? 0 : offset;
    const chunks: Uint8Array[] = [];
    let received = 0;
    for await (const chunk of response.body) {
      chunks.push(chunk);
      if ((received += chunk.length) >= Math.min(skipped + length, LIMITS.headerBytes)) break;
    }
    if (received < skipped + length) throw new RequestFailure(`it sent too little of ${name}`, 'check the network');
    return Buffer.concat(chunks).subarray(skipped, skipped + length);
  }

  /** The names of the repository's files. */
  async list(revision: string): Promise<string[]> {
    const api = `${this.settings.endpoint}/api/models/${this.repo}`;
    try {
      return await this.listFrom(`${api}/tree/${encodeURIComponent(revision)}?recursive=true`);
    } catch (error) {
      if (!(error instanceof TokenstepError) || error.code !== 'MODEL_NOT_FOUND') throw error;
      // Some mirrors serve no tree, but only the description of a model, which lists its files too.
      return this.listFrom(revision === 'main' ? api : `${api}/revision/${encodeURIComponent(revision)}`);
    }
  }

  private async describeOnce(name: string, revision: string): Promise<RemoteFile | undefined> {
    const request = { method: 'HEAD', timeout: this.settings.metadataTimeout } as const;
    // The hub describes a large file in the redirect to its storage host, whose own etag is not a hash of the file.
    const responses = await this.follow(this.fileUrl(name, revision), request, ({ headers }) =>
      headers.has('x-linked-size'),
    );
    const [last] = responses;
    last.discard();
    const header = (key: string): string | undefined =>
      responses.map(({ headers }) => headers.get(key)).findLast(isText);
    const linked = header('x-linked-etag');
    // A 404 may also be about the repository or the revision, or be a fault in the storage of a file that does exist.
    const isAbsent = last.status === 404 && !linked && !/^(Repo|Revision)NotFound$/.test(header('x-error-code') ?? '');
    if (isAbsent) return undefined;
    if (last.status >= 400) throw refusal(last, name, this.repo, this.settings);

    const commit = header('x-repo-commit') ?? '';
    const etag = (linked ?? last.headers.get('etag') ?? '').replace(/^W\/|"/g, '');
    // Both become paths in the cache.
    if (!isCommit(commit) || !/^[\w-]{1,128}$/.test(etag)) {
      throw new TokenstepError(
        'DOWNLOAD_FAILED',
        `${this.settings.endpoint} gave no commit and etag for ${name}: check that HF_ENDPOINT is a Hugging Face hub or mirror.`,
      );
    }
    const isHubsOwn = linked !== undefined || isHub(last.url, this.settings);
    const isHash = isHubsOwn && /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(etag);
    const size = header('x-linked-size') ?? last.headers.get('content-length') ?? '';
    return { name, commit, etag, hash: isHash ? etag : undefined, size: /^\d+$/.test(size) ? Number(size) : undefined };
  }

  private async listFrom(firstPage: string): Promise<string[]> {
    const pages: string[][] = [];
    for (let url: URL | undefined = new URL(firstPage); url;) {
      if (pages.length === LIMITS.listPages)
        throw new RequestFailure(`its list of files has over ${LIMITS.listPages} pages`, 'name the file that you want');
      const current: URL = url;
      const page = await retrying(() => this.listPage(current), PATIENT, this.signal);
      pages.push(page.names);
      url = page.next === undefined ? undefined : addressIn(page.next, current);
    }
    return pages.flat();
  }

  private async listPage(url: URL): Promise<ListPage> {
    const [response] = await this.follow(url, { method: 'GET', timeout: this.settings.metadataTimeout });
    if (response.status >= 300) throw refusal(response, 'its list of files', this.repo, this.settings);
    return readListPage(response);
  }

  private fileUrl(name: string, revision: string): URL {
    const path = [revision, ...name.split('/')].map(encodeURIComponent).join('/');
    return new URL(`${this.settings.endpoint}/${this.repo}/resolve/${path}`);
  }

  /**
   * Follows redirects by hand, so that the token goes to the hub and to no other host. Gives every response, the last
   * one first.
   */
  private async follow(
    url: URL,
    request: HttpRequest,
    isEnough?: (response: HttpResponse) => boolean,
  ): Promise<HttpResponse[]> {
    const responses: HttpResponse[] = [];
    while (responses.length <= LIMITS.redirects) {
      const headers = { ...request.headers, ...COMMON_HEADERS, ...this.credentialsFor(url) };
      const response = await send(url, { ...request, headers, signal: this.signal });
      responses.unshift(response);
      const location = response.status >= 300 && response.status < 400 && response.headers.get('location');
      if (!location || isEnough?.(response)) return responses;
      response.discard();
      url = addressIn(location, url);
    }
    throw new TokenstepError('DOWNLOAD_FAILED', `hf:${this.repo} redirects in a loop: check HF_ENDPOINT.`);
  }

  /** `fetch` quotes a login or a header that it refuses, so they are checked before it sees them. */
  private credentialsFor(url: URL): { authorization?: string } {
    const { token } = this.settings;
    if (url.username || url.password) {
      const problem = `The address of ${url.host} has a login in it`;
      throw new TokenstepError('INVALID_ARGUMENT', `${problem}: take it out of HF_ENDPOINT, and set HF_TOKEN.`);
    }
    if (!token || !isHub(url, this.settings)) return {};
    if (!/^[ -~]+$/.test(token.secret)) {
      const problem = `The token in ${token.origin} has a line break or another character that no token has`;
      throw new TokenstepError('INVALID_ARGUMENT', `${problem}: copy it again from the hub's settings.`);
    }
    return { authorization: `Bearer ${token.secret}` };
  }
}

/** Where a redirect or a link leads. */
function addressIn(text: string, base: URL): URL {
  const url = URL.canParse(text, base.href) ? new URL(text, base) : undefined;
  if (url && isWebAddress(url.href)) return url;
  throw new RequestFailure(`${base.host} pointed to something that is not a web address`, 'check HF_ENDPOINT');
}
