import assert from 'node:assert/strict';
import type { BatchReport, ErrorCode, Model, Reductions, Sequence, StepOptions } from '@tokenstep/core';
import type { Dice } from '../../../../test/support/dice';
import { NO_MEMORY } from './gated-engine';
import type { PlainRow, PlainSequence } from './plain-sequence';

export const REDUCTIONS = { topK: 2, logSumExp: true };

/** What a sequence said of a row. Claims are checked after the run, since evaluating them takes real time. */
export interface Claim {
  readonly row: PlainRow;
  readonly logits?: Float32Array;
  readonly reductions?: Reductions;
}

export interface World {
  readonly dice: Dice;
  readonly model: Model;
  readonly claims: Claim[];
  /** How often each outcome was seen, which shows that the runs reach them all. */
  readonly seen: Record<string, number>;
  /** Whether a new sequence would be refused. */
  isBusy(): boolean;
}

/** Makes each call on a sequence and on its plain model, and compares what they say. */
export class Actor {
  /** Settles when its last step has. It rejects if that broke the contract. */
  step: Promise<void> = Promise.resolve();
  private controller = new AbortController();
  /** What the step in progress must reject with. */
  private cancelled?: string;

  constructor(
    private readonly world: World,
    private readonly sequence: Sequence,
    readonly plain: PlainSequence,
  ) {}

  beginStep() {
    const { dice, model } = this.world;
    const { plain, sequence } = this;
    const rows = dice.pick(plain.isHead ? [1, 2, 3] : [1, 1, 1, 3, 8, 16, 17, 32, dice.below(70), 90]);
    // Mostly one of two texts, so that prefixes are found, and parted from.
    const text = dice.pick([0, 0, 0, 0, 1, 2 + dice.below(50)]);
    const tokens = Array.from({ length: rows }, (_, row) => ((plain.tokens.length + row) * 7 + text) % 200);
    const greedy = rows > 0 && dice.oneIn(4) ? sequence.stepGreedy : undefined;
    const options: StepOptions = greedy
      ? { logits: 'none', reductions: { ...REDUCTIONS, rows: 'all' } }
      : {
          logits: dice.pick(['last', 'last', 'all', 'none'] as const),
          reductions: dice.oneIn(3) ? { ...REDUCTIONS, rows: dice.pick(['last', 'all'] as const) } : undefined,
        };
    const stopTokens = Array.from({ length: dice.pick([0, 30]) }, () => dice.below(200));
    const refusal =
      plain.stepError(rows, model.info.contextLength) ??
      (!plain.isAdmitted && this.world.isBusy() ? 'BUSY' : undefined);

    let lastBatch: BatchReport | undefined;
    const controller = new AbortController();
    const how = { signal: controller.signal, onBatch: (report: BatchReport) => void (lastBatch = report) };
    const step = greedy
      ? greedy(tokens[0], rows, { ...how, reductions: REDUCTIONS, stopTokens })
      : sequence.step(tokens, { ...options, ...how });
    if (refusal) return assert.rejects(step, { code: this.see(refusal) });

    Object.assign(plain, { isStepping: true, isAdmitted: true });
    [this.controller, this.cancelled] = [controller, undefined];
    const succeeded = (result: unknown) => {
      const chosen = result as number[] | undefined;
      assert.equal(this.cancelled, undefined, 'a step outlived its cancellation');
      plain.stepped(chosen ? [tokens[0], ...chosen.slice(0, -1)] : tokens, options);
      if (!chosen) return;
      assert.equal(chosen.length, chosen.findIndex((token) => stopTokens.includes(token)) + 1 || rows);
      for (const [row, token] of chosen.entries())
        assert(plain.isDisposed || token === sequence.reductions(row).argMax);
      this.see('greedy');
    };
    const failed = (error: { code: string }) => {
      assert.equal(error.code, this.see(this.cancelled ?? NO_MEMORY.code), String(error));
      const failedAlone = lastBatch?.succeeded === false && lastBatch.rows === lastBatch.batchRows;
      assert(this.cancelled ?? failedAlone, "a step took the blame for another's failure");
    };
    this.step = step.finally(() => (plain.isStepping = false)).then(succeeded, failed);
    this.step.catch(() => undefined);
  }

  abort() {
    if (this.plain.isStepping) this.cancelled ??= 'aborted';
    this.controller.abort({ code: 'aborted' });
  }

  commit() {
    const [{ dice }, rows] = [this.world, this.plain.rows?.length ?? 0];
    const count = dice.oneIn(2) ? rows : dice.below(rows + 2);
    this.expect(this.plain.commit(count), () => this.sequence.commit(count));
  }

  rewind() {
    const [{ dice }, { length }] = [this.world, this.plain.tokens];
    const target = Math.max(0, length - dice.pick([-1, 0, 1, 3, dice.below(20), dice.below(length + 1)]));
    this.expect(this.plain.rewind(target), () => this.sequence.rewind(target));
  }

  fork() {
    const { dice } = this.world;
    const head = dice.oneIn(3) ? this.sequence.forkHead : undefined;
    const changes = !head && dice.oneIn(3) ? sequenceOptions(dice) : undefined;
    const fork = this.expect(
      this.plain.isDisposed ? 'DISPOSED' : undefined,
      head ?? (() => this.sequence.fork(changes)),
    );
    return fork && new Actor(this.world, fork, this.plain.fork(head !== undefined, changes !== undefined));
  }

  read() {
    const { plain, sequence } = this;
    const { dice, claims } = this.world;
    const rows = plain.rows ?? [];
    const index = dice.oneIn(2) ? rows.length - 1 : dice.below(rows.length + 1);
    const logits = this.expect(plain.readError(index, 'hasLogits'), () => sequence.logits(index));
    const reductions = this.expect(plain.readError(index, 'hasReductions'), () => sequence.reductions(index));
    if (logits ?? reductions) claims.push({ row: rows[index] as PlainRow, logits, reductions });
    assert.deepEqual(sequence.tokens, plain.tokens);
  }

  dispose() {
    if (this.plain.isStepping) this.cancelled ??= 'DISPOSED';
    this.plain.isDisposed = true;
    this.sequence.dispose();
  }

  private expect<T>(refusal: ErrorCode | undefined, call: () => T): T | undefined {
    if (!refusal) return call();
    assert.throws(call, { code: this.see(refusal) });
  }

  private see(outcome: string) {
    this.world.seen[outcome] = (this.world.seen[outcome] ?? 0) + 1;
    return outcome;
  }
}

export const sequenceOptions = (dice: Dice) => ({
  priority: dice.pick([0, 0, 0, 1, -1]),
  cacheKey: dice.pick(['', '', '', 'other']),
  sharePrefix: !dice.oneIn(6),
});
