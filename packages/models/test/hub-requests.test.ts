// A hub that is busy, silent, slow or unwilling.
import { existsSync, readFileSync } from 'node:fs';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { basename, join } from 'node:path';
import { inspect } from 'node:util';
import { resolveModel } from '@tokenstep/models';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { fixture } from '../../../test/support/sources';
import { LIMITS } from '../src/limits';
import { COMMIT, etagOf, useHub, type HubBehaviour } from './mock-hub';

/** The waits between tries are noted, in milliseconds, and not sat through. */
const waits = vi.hoisted((): number[] => []);
vi.mock('node:timers/promises', async (original) => ({
  ...(await original<object>()),
  setTimeout: async (milliseconds: number) => void waits.push(milliseconds),
}));
const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
beforeEach(() => {
  waits.length = 0;
  warn.mockClear();
});

const gguf = readFileSync(fixture('tiny/llama.gguf'));
const FILES = { 'm-Q8_0.gguf': gguf };
const FILE = 'hf:owner/repo/m-Q8_0.gguf';
const TAG = 'hf:owner/repo:Q8_0';

const expectLoads = async (source = FILE) => expect(readFileSync(await resolveModel(source)).equals(gguf)).toBe(true);

const answering = (status: number, headers: OutgoingHttpHeaders = {}, times = Infinity): HubBehaviour => ({
  intercept: (_, response) => times-- > 0 && response.writeHead(status, headers).end(),
});

describe('a busy hub', () => {
  test.each([408, 429, 500, 502, 503, 504])('is asked again after a %i to any request', async (status) => {
    const refused = new Set<string>();
    await useHub(FILES, {
      redirects: true,
      intercept({ method, url }, response, host) {
        const request = [host, method, url].join();
        return !refused.has(request) && refused.add(request) && response.writeHead(status).end();
      },
    });
    await expectLoads(TAG);
    // The list, the description, and the download at the hub and at the storage host.
    expect(waits).toHaveLength(4);
  });

  test.each([
    [{ 'retry-after': '7' }, 7000],
    [{ 'retry-after': 'Mon, 01 Jun 2020 10:00:09 GMT', date: 'Mon, 01 Jun 2020 10:00:00 GMT' }, 9000],
    [{ ratelimit: '"resolvers";r=0;t=41' }, 42_000],
    [{ ratelimit: '"resolvers";r=12;t=41', 'retry-after': 'soon' }, 500],
  ])('that sends %o is left alone for %i ms', async (headers, wait) => {
    await useHub(FILES, answering(429, headers, 1));
    await expectLoads();
    expect(waits).toEqual([wait]);
  });

  test('is waited for twice as long each time, and given up on', async () => {
    const { requests } = await useHub(FILES, answering(503));
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'HTTP 503');
    expect([requests.length, waits]).toEqual([LIMITS.tries, [500, 1000, 2000, 4000, 8000]]);
  });

  test.each([
    [10, []],
    [11, [[expect.stringMatching(/HTTP 429 for m-Q8_0\.gguf.*again in 11 s/)]]],
  ])('that asks for %i s is announced only if that is long', async (seconds, warnings) => {
    await useHub(FILES, answering(429, { 'retry-after': String(seconds) }, 1));
    await expectLoads();
    expect(warn.mock.calls).toEqual(warnings);
  });

  test('that asks for an hour is not waited for', async () => {
    await useHub(FILES, answering(429, { 'retry-after': '3600' }));
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'wait 3600 s or set HF_TOKEN');
    expect(waits).toEqual([]);
  });
});

describe('a download', () => {
  test('goes on through any number of cuts while it gains bytes', async () => {
    const { ranges } = await useHub(FILES, { cuts: Array(LIMITS.tries + 2).fill(100) });
    await expectLoads();
    expect([ranges().at(-1), waits]).toEqual([`bytes=${100 * (LIMITS.tries + 2)}-`, []]);
  });

  test.each([
    ['gains no more', { cuts: [100, ...Array(LIMITS.tries).fill(0)] }],
    ['is sent the same bytes again', { cuts: Array(LIMITS.tries + 1).fill(100), ignoresRanges: true }],
  ])('that %s fails, and the next load resumes it', async (_, behaviour) => {
    const { repo, ranges } = await useHub(FILES, behaviour);
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'resume');
    expect(existsSync(join(repo, 'blobs', etagOf('.gguf', gguf)))).toBe(false);
    await expectLoads();
    expect(ranges().at(-1)).toBe('bytes=100-');
  });

  test('that falls silent is resumed on a new connection', async () => {
    const pauses = [new Promise(() => undefined)];
    const { ranges } = await useHub(FILES, { pause: async () => pauses.shift() });
    vi.stubEnv('HF_HUB_DOWNLOAD_TIMEOUT', '0.3');
    await expectLoads();
    expect(ranges()).toContain('bytes=1000-');
  });

  test('that trickles for longer than the timeout keeps its connection', async () => {
    const downloads: ServerResponse[] = [];
    const { ranges } = await useHub(FILES, {
      intercept({ method }, response) {
        if (method !== 'GET' || downloads.length > 0) return false;
        response.write(gguf.subarray(0, 1));
        return downloads.push(response);
      },
    });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    // Each of the first bytes comes 9 s after the one before, and the timeout is 10 s.
    const sendFrom = (start: number) => {
      vi.advanceTimersByTime(9000);
      if (start < 5) downloads[0].write(gguf.subarray(start, start + 1));
      else downloads[0].end(gguf.subarray(start));
    };
    await resolveModel(FILE, { onProgress: ({ bytes }) => void (bytes <= 5 && setImmediate(sendFrom, bytes)) });
    expect(ranges()).toEqual([undefined]);
  });
});

test.each([
  ['HEAD', FILE, 'HF_HUB_ETAG_TIMEOUT'],
  ['GET', TAG, 'HF_HUB_ETAG_TIMEOUT'],
  ['GET', FILE, 'HF_HUB_DOWNLOAD_TIMEOUT'],
])('a hub that never answers a %s for %s is given up on, by %s', async (silentOn, source, variable) => {
  await useHub(FILES, { intercept: ({ method }) => method === silentOn });
  vi.stubEnv(variable, '0.02');
  await expectError(resolveModel(source), 'DOWNLOAD_FAILED', new RegExp(`sent nothing for 0.02 s.*${variable}`));
});

describe('the list of files', () => {
  test('is read to its last page', async () => {
    const others = Object.fromEntries(Array.from({ length: 10 }, (_, index) => [`${index}.txt`, gguf]));
    await useHub({ ...others, ...FILES });
    await expectLoads(TAG);
  });

  test('comes from the description of the model, on a mirror that has no tree', async () => {
    await useHub(FILES, {
      intercept: ({ url }, response) =>
        url === '/api/models/owner/repo'
          ? response.end('{"siblings":[{"rfilename":"m-Q8_0.gguf"}]}')
          : url?.includes('/tree/') && response.writeHead(404).end(),
    });
    await expectLoads(TAG);
  });

  test('may go on at another host, which gets no token', async () => {
    const hub = await useHub(FILES, {
      intercept: ({ url }, response, host) =>
        host === 'storage'
          ? response.end('[{"type":"directory","path":"a-Q8_0.gguf"},{"type":"file","path":"m-Q8_0.gguf"}]')
          : url?.includes('/tree/') && response.writeHead(200, { link: `<${hub.storage}/2>; rel="next"` }).end('[]'),
    });
    vi.stubEnv('HF_TOKEN', 'secret');
    expect(basename(await resolveModel(TAG))).toBe('m-Q8_0.gguf');
    expect(hub.requests.filter(({ host }) => host === 'storage')).toMatchObject([{ authorization: undefined }]);
  });

  test.each([
    ['has no end', { link: '<?again>; rel="next"' }, '[]', 'pages'],
    ['is a web page', {}, '<html>', 'HF_ENDPOINT'],
  ])('that %s is refused', async (_, headers, body, message) => {
    await useHub(FILES, { intercept: (_, response) => response.writeHead(200, headers).end(body) });
    await expectError(resolveModel(TAG), 'DOWNLOAD_FAILED', message);
  });
});

describe('a refusal', () => {
  test("of a gated model has the hub's own message, and the page to ask at", async () => {
    const said = 'Your request to access model owner/repo is awaiting a review.';
    const { endpoint } = await useHub(FILES, answering(403, { 'x-error-code': 'GatedRepo', 'x-error-message': said }));
    await expectError(resolveModel(FILE), 'ACCESS_DENIED', `"${said}"): ask for access at ${endpoint}/owner/repo`);
    expect(waits).toEqual([]);
  });

  test('of a revision says so', async () => {
    await useHub(FILES, answering(404, { 'x-error-code': 'RevisionNotFound' }));
    await expectError(resolveModel('hf.co/owner/repo/tree/typo'), 'MODEL_NOT_FOUND', 'no such branch');
  });

  test('by the storage host is not blamed on the token', async () => {
    await useHub(FILES, {
      redirects: true,
      intercept: (_, response, host) => host === 'storage' && response.writeHead(403).end(),
    });
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', 'allows that host');
  });

  test.each([401, 418, 503])('with %i that quotes the token does not pass it on', async (status) => {
    await useHub(FILES, answering(status, { 'x-error-message': 'Bearer hf_secret is not valid' }));
    vi.stubEnv('HF_TOKEN', 'hf_secret');
    const shown = inspect(await resolveModel(FILE).catch((error: unknown) => error), { depth: null });
    expect([shown.includes('is not valid'), shown.includes('hf_secret')]).toEqual([true, false]);
  });
});

describe('a file that is too large for one response', () => {
  test('is asked for in ranges', async () => {
    const { responseBytes } = LIMITS;
    Object.assign(LIMITS, { responseBytes: 1000 });
    onTestFinished(() => void Object.assign(LIMITS, { responseBytes }));
    const { ranges } = await useHub(FILES, {
      intercept({ method, headers }, response) {
        if (method !== 'GET') return false;
        const start = Number(/^bytes=(\d+)-\d+$/.exec(headers.range ?? '')?.[1] ?? NaN);
        if (Number.isNaN(start)) return response.writeHead(400).end();
        const part = gguf.subarray(start, start + Math.ceil(gguf.length / 10));
        const range = `bytes ${start}-${start + part.length - 1}/${gguf.length}`;
        return response.writeHead(206, { 'content-range': range }).end(part);
      },
    });
    await expectLoads();
    expect([ranges().length, waits]).toEqual([10, []]);
  });

  test('and is refused even so names the client that can fetch it', async () => {
    const described = { 'x-repo-commit': COMMIT, 'x-linked-etag': 'e'.repeat(64), 'x-linked-size': 60e9 };
    const { ranges } = await useHub(FILES, {
      intercept: ({ method }, response) => response.writeHead(method === 'HEAD' ? 200 : 400, described).end(),
    });
    await expectError(resolveModel(FILE), 'DOWNLOAD_FAILED', /50 GB.*Xet.*hf download owner\/repo "m-Q8_0.gguf"/);
    expect(ranges()).toEqual([`bytes=0-${2 ** 30 - 1}`]);
  });
});
