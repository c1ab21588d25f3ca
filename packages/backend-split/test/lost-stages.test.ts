// Real processes that are killed, paused and started again.
import { spawn } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { remote, split } from '@tokenstep/backend-split';
import { generate, type Model } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';
import { lookupDrafter } from '@tokenstep/speculative';
import { expect, onTestFinished, test, vi } from 'vitest';
import { caseSeeds, Dice } from '../../../test/support/dice';
import { expectError } from '../../../test/support/errors';
import { allLogits } from '../../../test/support/logits';
import { fixture } from '../../../test/support/sources';
import { BIN } from '../../cli/test/tokenstep';
import { oneThread, served, StageProcess } from './stages';

const LLAMA = fixture('tiny/llama');
const promptOf = (length: number, salt: number) => Array.from({ length }, (_, index) => (index * index + salt) % 300);
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 60_000 });

/** Three streams at once. */
function streams(model: Model, onChunk?: () => void) {
  const requests = [
    { prompt: promptOf(150, 1) },
    { prompt: promptOf(5, 2), sampler: createSampler({ temperature: 1, seed: 3 }) },
    { prompt: promptOf(40, 1), drafter: lookupDrafter(), draftLength: 3 },
  ];
  return Promise.all(
    requests.map(
      async (request) => (await generate(model, { ...request, maxTokens: 60, ignoreEos: true, onChunk })).tokens,
    ),
  );
}

test.each(['llama', 'gemma3', 'qwen35'].flatMap((name) => caseSeeds(1).map((seed) => [name, seed] as const)))(
  'streams of %s keep their tokens while stages come and go, with seed %i',
  async (name, seed) => {
    const dice = new Dice(seed + name.length);
    const source = fixture(`tiny/${name}`);
    const processes = await Promise.all([new StageProcess(source).start(), new StageProcess(source).start()]);
    await using model = await split(processes.map(({ address }) => remote(address))).load(source);
    await using whole = await oneThread().load(source);
    const expected = await streams(whole);

    const restart = (signal: NodeJS.Signals) => async (stage: StageProcess) => (
      await stage.kill(signal),
      stage.start()
    );
    const pause = async (stage: StageProcess) => (
      stage.signal('SIGSTOP'),
      await setTimeout(200),
      stage.signal('SIGCONT')
    );
    const mishaps = [restart('SIGKILL'), pause, restart('SIGTERM'), restart('SIGKILL')];
    let [chunks, next] = [0, 1 + dice.below(20)];
    let trouble: Promise<unknown> = Promise.resolve();
    const onChunk = () => {
      const mishap = ++chunks >= next ? mishaps.shift() : undefined;
      if (!mishap) return;
      const stage = dice.pick(processes);
      next = Infinity;
      trouble = mishap(stage).then(() => (next = chunks + 1 + dice.below(20)));
    };
    expect(await streams(model, onChunk)).toEqual(expected);
    await trouble;
    expect(mishaps).toEqual([]);
    expect(model.counters().failedSteps).toBe(0);
    expect(model.counters().rows).toBeGreaterThan(whole.counters().rows + 100);
  },
);

test.each(['SIGKILL', 'SIGSTOP'] as const)(
  'after %s a step fails at the deadline and leaves its sequence, and works again once the stage is back',
  async (signal) => {
    const stage = await new StageProcess(LLAMA).start();
    await using base = await split([oneThread(), remote(stage.address)], { deadlineMs: 2000 }).load(LLAMA);
    await using whole = await oneThread().load(LLAMA);
    const changes = {
      lora: fixture('variants/llama'),
      steer: [{ layer: 2, vector: Array(whole.info.hiddenSize).fill(1) }],
    };
    const [model, reference] = [await base.adapt(changes), await whole.adapt(changes)];
    const [sequence, other] = [model.createSequence(), model.createSequence()];
    await sequence.step(promptOf(70, 0));
    sequence.commit();

    stage.signal(signal);
    const started = performance.now();
    const message = new RegExp(`${stage.address} does not answer.*tokenstep stage`);
    await Promise.all([sequence, other].map((each) => expectError(each.step([7]), 'BACKEND_UNAVAILABLE', message)));
    expect(performance.now() - started).toBeGreaterThanOrEqual(1900);
    expect(sequence.tokens).toEqual(promptOf(70, 0));

    if (signal === 'SIGSTOP') stage.signal('SIGCONT');
    else await stage.start();
    await eventually(() => sequence.step([7]));
    expect(sequence.logits()).toEqual((await allLogits(reference, [...promptOf(70, 0), 7])).at(-1));
  },
);

test('a step that waits for a stage can be aborted', async () => {
  const { server, stage } = await served(LLAMA);
  await using model = await split([stage]).load(LLAMA);
  await server.close();
  await expect(model.createSequence().step([1], { signal: AbortSignal.timeout(300) })).rejects.toThrow(/timeout/);
});

test('a stage that comes back with another model is never used', async () => {
  const { server, stage } = await served(LLAMA);
  await using model = await split([stage], { deadlineMs: 1000 }).load(LLAMA);
  await server.close();
  await served(fixture('tiny/qwen2'), { port: Number(server.address.split(':')[1]) });
  await eventually(() => expectError(model.createSequence().step([1]), 'MODEL_MISMATCH', /another model/));
});

test.each(['SIGKILL', 'SIGSTOP'] as const)('a stage frees what a driver held after its %s', async (signal) => {
  const { server } = await served(LLAMA, { driverTimeoutMs: 2000 });
  const driver = spawn(process.execPath, [BIN, 'serve', LLAMA, '--port', '0', '--split', server.address]);
  onTestFinished(() => void driver.kill('SIGKILL'));
  await eventually(() => expect(server.sessions).toHaveLength(1));
  driver.kill(signal);
  await eventually(() => expect(server.sessions).toEqual([]));
});
