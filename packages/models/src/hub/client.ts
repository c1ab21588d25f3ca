import { TokenstepError } from '@tokenstep/core';
import { parseJson } from '../files/json';
import { isObject, isText } from '../files/settings';
import { LIMITS } from '../limits';
import { isCommit } from './reference';
import type { HubSettings } from './settings';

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

/** Requests for one repository. */
export class HubClient {
  constructor(
    private readonly settings: HubSettings,
    readonly repo: string,
    private readonly signal?: AbortSignal,
  ) {}

  /** Undefined if the repository has no such file. */
  async describe(name: string, revision: string): Promise<RemoteFile | undefined> {
    // The hub describes a large file in the redirect to its storage host, whose own etag is not a hash of the file.
    const responses = await this.request(this.fileUrl(name, revision), 'HEAD', {}, ({ headers }) =>
      headers.has('x-linked-size'),
    );
    const last = responses[responses.length - 1];
    if (last.status === 404) return undefined;
    if (last.status >= 400) throw this.refusal(last, name);

    const header = (key: string): string | undefined => responses.map(({ headers }) => headers.get(key)).find(isText);
    const commit = header('x-repo-commit') ?? '';
    const linked = header('x-linked-etag');
    const etag = (linked ?? last.headers.get('etag') ?? '').replace(/^W\/|"/g, '');
    // Both become paths in the cache.
    if (!isCommit(commit) || !/^[\w-]{1,128}$/.test(etag)) {
      throw new TokenstepError(
        'DOWNLOAD_FAILED',
        `${this.settings.endpoint} gave no commit and etag for ${name}: check that HF_ENDPOINT is a Hugging Face hub or mirror.`,
      );
    }
    const isHash = /^([0-9a-f]{40}|[0-9a-f]{64})$/.test(etag) && (linked !== undefined || this.isHub(last.url));
    const size = header('x-linked-size') ?? last.headers.get('content-length') ?? '';
    return { name, commit, etag, hash: isHash ? etag : undefined, size: /^\d+$/.test(size) ? Number(size) : undefined };
  }

  /** The file from byte `start`, or from its beginning if the server does not do ranges. */
  async open(
    { name, commit }: RemoteFile,
    start: number,
  ): Promise<{ start: number; body: AsyncIterable<Uint8Array> | [] }> {
    const response = await this.get(this.fileUrl(name, commit), start > 0 ? { range: `bytes=${start}-` } : {});
    if (!response.ok) throw this.refusal(response, name);
    const range = /^bytes (\d+)-/.exec(response.headers.get('content-range') ?? '');
    return {
      start: response.status === 206 && range ? Math.min(start, Number(range[1])) : 0,
      body: response.body ?? [],
    };
  }

  /** The names of the repository's files. */
  async list(): Promise<string[]> {
    const response = await this.get(`${this.settings.endpoint}/api/models/${this.repo}`, {});
    if (!response.ok) throw this.refusal(response, 'its list of files');
    const siblings = parseJson(response.url, await response.text()).list('siblings', isObject, []);
    return siblings.map((sibling) => sibling.rfilename).filter(isText);
  }

  private fileUrl(name: string, revision: string): string {
    const path = [revision, ...name.split('/')].map(encodeURIComponent).join('/');
    return `${this.settings.endpoint}/${this.repo}/resolve/${path}`;
  }

  private isHub(url: string): boolean {
    return new URL(url).origin === new URL(this.settings.endpoint).origin;
  }

  private async get(url: string, headers: Record<string, string>): Promise<Response> {
    return (await this.request(url, 'GET', headers)).reverse()[0];
  }

  /** Follows redirects by hand, so that the token goes to the hub and to no other host. Gives every response. */
  private async request(
    url: string,
    method: string,
    extra: Record<string, string>,
    isEnough?: (response: Response) => boolean,
  ): Promise<Response[]> {
    const { token } = this.settings;
    const responses: Response[] = [];
    while (responses.length <= LIMITS.redirects) {
      const headers = {
        ...extra,
        'accept-encoding': 'identity',
        ...(token && this.isHub(url) && { authorization: `Bearer ${token}` }),
      };
      const response = await fetch(url, { method, headers, redirect: 'manual', signal: this.signal });
      responses.push(response);
      const location = response.status >= 300 && response.status < 400 && response.headers.get('location');
      if (!location || isEnough?.(response)) return responses;
      await response.body?.cancel();
      url = new URL(location, url).href;
    }
    throw new TokenstepError('DOWNLOAD_FAILED', `hf:${this.repo} redirects in a loop: check HF_ENDPOINT.`);
  }

  private refusal({ status, body }: Response, what: string): Error {
    void body?.cancel();
    if (status === 404)
      return new TokenstepError('MODEL_NOT_FOUND', `hf:${this.repo} was not found on the hub: check its name.`);
    // The hub answers for a repository that does not exist as it does for a private one.
    if (status === 401 || status === 403) {
      return new TokenstepError(
        'ACCESS_DENIED',
        `hf:${this.repo} does not exist, or is private or gated (HTTP ${status}): check its name, and set HF_TOKEN to a token that may read it.`,
      );
    }
    return new Error(`HTTP ${status} for ${what}`);
  }
}
