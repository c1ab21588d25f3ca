import { createReadStream, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { cpu } from '@tokenstep/backend-cpu';
import { createSession, generate, loadSessionCache, restoreSession, saveSessionCache } from '@tokenstep/core';
import type { CacheSource, LoadOptions, Model, Session } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { createSampler } from '@tokenstep/sampler';
import { describe, expect, test } from 'vitest';
import { Dice } from '../../../test/support/dice';
import { scratchFolder } from '../../../test/support/scratch';
import { ARCHITECTURES, fixture } from '../../../test/support/sources';
import { CacheReader, CacheWriter, type CacheHeader } from '../../core/src/runtime/saved-cache/format';

const load = (name: string, options?: LoadOptions, threads = 1) => cpu({ threads }).load(fixture(name), options);
const text = (length: number, first = 0) => Array.from({ length }, (_, index) => (first + index * 7) % 200);
const more = { maxTokens: 6, ignoreEos: true, logprobs: 2 };

async function talked(model: Model, length = 100) {
  const session = createSession(model);
  await generate(session, { prompt: text(length - 20), maxTokens: 20, ignoreEos: true });
  return session;
}

const cacheOf = (session: Session) => buffer(saveSessionCache(session));

function expectNothingHeld(model: Model) {
  expect(model.cacheUsage()).toMatchObject({ pages: 0, states: 0 });
}

test.for<[string, LoadOptions?]>([
  ...ARCHITECTURES.map((name): [string] => [`tiny/${name}`]),
  ['tiny/qwen35', { mtp: true }],
  ['draft-heads/target', { draftHead: fixture('draft-heads/eagle3') }],
])('%s %j reopens in another model with equal bits, and evaluates less than a page', async ([name, options]) => {
  await using first = await load(name, options);
  await using second = await load(name, options, 2);
  const path = join(scratchFolder(), 'chat.cache');
  const session = await talked(first);
  await writeFile(path, saveSessionCache(session));

  const reopened = restoreSession(second, session.save());
  expect(await loadSessionCache(reopened, createReadStream(path, { highWaterMark: 1000 }))).toEqual({ tokens: 96 });
  expect(reopened.save()).toEqual(session.save());
  const [{ logprobs }, cold] = [
    await generate(reopened, more),
    await generate(first, { ...more, prompt: session.tokens }),
  ];
  expect(logprobs).toEqual(cold.logprobs);
  expect(second.counters().rows).toBe(4 + 5);
  [session, reopened].forEach((each) => each.dispose());
  [first, second].forEach(expectNothingHeld);
});

test.for(['gemma3', 'qwen35'])('%s keeps its checkpoints, so a rewritten answer costs few rows', async (name) => {
  await using first = await load(`tiny/${name}`);
  await using second = await load(`tiny/${name}`);
  using session = createSession(first);
  await generate(session, { prompt: text(130), maxTokens: 70, ignoreEos: true });
  using reopened = restoreSession(second, session.save());
  await loadSessionCache(reopened, await cacheOf(session));
  const edited = { ...more, prompt: [...text(130), 9, 9] };
  expect((await generate(reopened, edited)).logprobs).toEqual((await generate(first, edited)).logprobs);
  expect(second.counters().rows).toBeLessThan(16);
});

test("a sampler's state survives, and a session that was never evaluated can be saved", async () => {
  await using model = await load('tiny/llama');
  using session = createSession(model);
  const sampler = createSampler({ mirostat: { tau: 3, eta: 0.5 }, seed: 1 });
  await generate(session, { prompt: text(60), maxTokens: 9, ignoreEos: true, sampler });
  using cold = restoreSession(model, session.save());
  using warm = restoreSession(model, session.save());
  expect(await loadSessionCache(warm, await cacheOf(cold))).toEqual({ tokens: 64 });
  expect(session.save().sampler).toBeDefined();
  expect([cold.save(), warm.save()]).toEqual([session.save(), session.save()]);
});

test('the cache of an earlier turn serves for its part, and that of a short session for nothing', async () => {
  await using model = await load('tiny/llama');
  using session = await talked(model);
  const earlier = await cacheOf(session);
  await generate(session, { maxTokens: 50, ignoreEos: true });
  expect(await loadSessionCache(session, earlier)).toEqual({ tokens: 96 });
  expect(await loadSessionCache(session, await cacheOf(createSession(model)))).toEqual({ tokens: 0 });
});

test('the bytes are those of the moment when saving began, whatever happens to the session then', async () => {
  await using model = await load('tiny/gemma3', { scheduler: { idleCacheBytes: 0 } });
  const session = await talked(model);
  const expected = await cacheOf(session);
  const parts: Uint8Array[] = [];
  for await (const part of saveSessionCache(session)) {
    parts.push(part);
    await generate(session, { prompt: text(100, parts.length), maxTokens: 1 });
  }
  expect(Buffer.concat(parts).equals(expected)).toBe(true);
  for await (const part of saveSessionCache(session)) if (part) break;
  session.dispose();
  expectNothingHeld(model);
});

describe('a cache is ignored', async () => {
  const maker = await load('tiny/qwen35');
  const original = await talked(maker);
  const [saved, bytes] = [original.save(), await cacheOf(original)];
  const { tokens: expected } = await generate(original, more);

  async function refusalOf(source: CacheSource, options?: LoadOptions, session = saved) {
    await using model = await load('tiny/qwen35', options);
    const reopened = restoreSession(model, session);
    const { tokens, ignored } = await loadSessionCache(reopened, source);
    expect(tokens).toBe(0);
    expectNothingHeld(model);
    if (session === saved) expect((await generate(reopened, more)).tokens).toEqual(expected);
    return ignored;
  }

  /** A file with another header, and digests that are right. */
  async function withHeader(change: (header: CacheHeader) => object) {
    const header = await new CacheReader(bytes).header();
    return Buffer.concat(await new CacheWriter().header({ ...header, ...change(header) }));
  }

  test('if it is missing, or is some other file', async () => {
    const path = join(scratchFolder(), 'chat.cache');
    expect(await loadSessionCache(original, createReadStream(path))).toEqual({ tokens: 0, ignored: 'unreadable' });
    writeFileSync(path, JSON.stringify(saved));
    const stream = createReadStream(path, { highWaterMark: 30 });
    expect(await refusalOf(stream)).toBe('damaged');
    await expect.poll(() => stream.closed).toBe(true);
  });

  test('if it is cut short or has one bit changed, anywhere', async () => {
    const dice = new Dice(1);
    const places = [
      0,
      15,
      20,
      23,
      24,
      100,
      bytes.length - 1,
      ...Array.from({ length: 12 }, () => dice.below(bytes.length)),
    ];
    for (const place of places) {
      const changed = Buffer.from(bytes);
      changed[place] ^= 1 << dice.below(8);
      expect([await refusalOf(changed), await refusalOf(bytes.subarray(0, place))]).toEqual(['damaged', 'damaged']);
    }
  });

  test('if two writers left a part each', async () => {
    using other = restoreSession(maker, { ...saved, tokens: text(100, 1) });
    const sameShape = restoreSession(maker, saved);
    const [start, end] = [await cacheOf(sameShape), await cacheOf(other)];
    const headerEnd = 24 + start.readUInt32LE(20) + 32;
    const otherBlocks = end.subarray(24 + end.readUInt32LE(20) + 32);
    expect(await refusalOf(Buffer.concat([start.subarray(0, headerEnd), otherBlocks]))).toBe('damaged');
  });

  test('if its tokens are not the start of the session', async () => {
    for (const tokens of [saved.tokens.with(50, saved.tokens[50] + 1), saved.tokens.slice(0, 95)])
      expect(await refusalOf(bytes, {}, { ...saved, tokens })).toBe('stale');
  });

  test('if it is of another version, release, head or variant', async () => {
    const later = Buffer.from(bytes);
    later.writeUInt32LE(2, 16);
    expect(await refusalOf(later)).toBe('incompatible');
    const otherRelease = await withHeader(({ layout }) => ({ layout: layout.replace(/@[^@ ]+ /, '@0.0.0-other ') }));
    expect(await refusalOf(otherRelease)).toBe('incompatible');
    expect(await refusalOf(bytes, { mtp: true })).toBe('incompatible');
    await using steered = await maker.adapt({
      steer: [{ layer: 1, vector: new Float32Array(maker.info.hiddenSize).fill(1) }],
    });
    using session = restoreSession(steered, { ...saved, fingerprint: steered.info.fingerprint });
    expect(await loadSessionCache(session, bytes)).toEqual({ tokens: 0, ignored: 'incompatible' });
  });

  test('if its blocks do not add up to its tokens', async () => {
    const changes = [
      ({ groups }: CacheHeader) => ({ groups: groups.slice(1) }),
      ({ groups }: CacheHeader) => ({ groups: [groups[0].slice(1), groups[1]] }),
      ({ groups }: CacheHeader) => ({ groups: [groups[0], [{ first: 0, end: 96 }]] }),
      () => ({ groups: [null] }),
    ];
    for (const change of changes) expect(await refusalOf(await withHeader(change))).toBe('damaged');
  });

  test('if sequences of a higher rank have the memory', async () => {
    const pageBytes = maker.cacheUsage().bytes / maker.cacheUsage().pages;
    await using model = await load('tiny/qwen35', { scheduler: { cacheBytes: 4 * pageBytes } });
    using busy = model.createSequence({ priority: 1 });
    await busy.step(text(100));
    using session = restoreSession(model, saved);
    expect(await loadSessionCache(session, bytes)).toEqual({ tokens: 0, ignored: 'no-memory' });
  });

  test('by a backend that has none, which also refuses to save one', async () => {
    using session = await talked(await scriptedBackend().load('any'));
    const missing = createReadStream(join(scratchFolder(), 'none'));
    expect(await loadSessionCache(session, missing)).toEqual({ tokens: 0, ignored: 'incompatible' });
    await expect(cacheOf(session)).rejects.toMatchObject({ code: 'UNSUPPORTED_MODEL' });
  });

  test('but a path in place of its bytes is an error', async () => {
    await expect(loadSessionCache(original, 'chat.cache' as never)).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
  });
});
