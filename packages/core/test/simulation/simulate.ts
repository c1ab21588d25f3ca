import assert from 'node:assert/strict';
import { reduce, type Model, type SchedulerOptions } from '@tokenstep/core';
import { createModel, type Engine } from '@tokenstep/core/authoring';
import { scriptedBackend } from '@tokenstep/core/testing';
import { vi } from 'vitest';
import { caseSeeds, Dice } from '../../../../test/support/dice';
import { Actor, REDUCTIONS, sequenceOptions, type Claim, type World } from './actor';
import { GatedEngine } from './gated-engine';
import { PlainSequence } from './plain-sequence';

const MOVES = 400;
const MOST_ACTORS = 6;
/** Steps that are not done after this many turns of the scheduler never will be. */
const MOST_TURNS = 5000;

const { info, tokenizer } = await scriptedBackend().load('any');

/** Makes a fresh engine. The same dice must give one with the same weights. */
export type MakeEngine = (dice: Dice) => Promise<{ engine: Engine; vocabSize: number }>;

/** Runs some seeded cases, and gives how often each outcome was seen. */
export async function simulate(makeEngine: MakeEngine, cases: number) {
  const seen: World['seen'] = {};
  // The scheduler's wait for room in the cache is then one more move.
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  try {
    for (const seed of caseSeeds(cases)) {
      await runCase(makeEngine, seed, seen).catch((cause: Error) => {
        throw new Error(`Repeat with TEST_SEED=${seed}: ${cause.message}`, { cause });
      });
    }
  } finally {
    vi.useRealTimers();
  }
  return seen;
}

async function runCase(makeEngine: MakeEngine, seed: number, seen: World['seen']) {
  const dice = new Dice(seed);
  const { engine, vocabSize } = await makeEngine(dice);
  const facts = { ...info, vocabSize, contextLength: 160 };
  const gate = new GatedEngine(engine, dice, dice.pick([4, 20, 1000]));
  const budgets = smallBudgets(dice, engine);
  const model = createModel(gate.engine, facts, tokenizer, { ...budgets, clock: () => gate.now });
  const simulation = new Simulation(dice, model, gate, budgets, seen);
  await simulation.run();
  await using reference = createModel((await makeEngine(new Dice(seed))).engine, facts, tokenizer);
  await checkClaims(reference, simulation.claims);
}

function smallBudgets(dice: Dice, engine: Engine): Required<Budgets> {
  const { pageTokens, batchRows, states, windows = [] } = engine;
  const pageBytes = [engine, ...windows].reduce((bytes, group) => bytes + group.pageBytes, 0);
  const forTokens = (tokens: number) => (tokens < Infinity ? Math.ceil(tokens / pageTokens) * pageBytes : tokens);
  const forStates = (count: number) => count * (states?.bytes ?? 1);
  return {
    batchRows: dice.pick([5, 24, batchRows]),
    maxQueue: dice.pick([2, 1024]),
    cacheBytes: forTokens(dice.pick([96, 160, 256, Infinity])),
    idleCacheBytes: forTokens(dice.pick([0, 64, 1000])),
    liveStateBytes: forStates(dice.pick([0, 3, 6, Infinity, Infinity])),
    checkpointBytes: states ? forStates(dice.pick([0, 1, 3, 100])) : forTokens(dice.pick([0, 16, 64, 1000])),
  };
}

type Budgets = Omit<SchedulerOptions, 'clock'>;

/** Resolves once no promise has a callback waiting, and before the scheduler's next turn. */
const settled = () => new Promise((resolve) => process.nextTick(resolve));

/** Random calls on a few sequences, between and during batches. */
class Simulation implements World {
  readonly claims: Claim[] = [];
  private readonly actors: Actor[] = [];
  /** Those that the moves still choose from. */
  private active: Actor[] = [];

  constructor(
    readonly dice: Dice,
    readonly model: Model,
    private readonly gate: GatedEngine,
    private readonly budgets: Required<Budgets>,
    readonly seen: World['seen'],
  ) {}

  isBusy() {
    return this.stepping >= this.budgets.maxQueue;
  }

  async run() {
    for (let move = 0; move < MOVES; move++) {
      await (this.dice.oneIn(3) ? this.turn() : this.act());
      if (this.dice.oneIn(200)) this.gate.loseCache();
      await settled();
      await Promise.all(this.actors.flatMap(({ plain, step }) => (plain.isStepping ? [] : step)));
      this.checkBooks();
    }
    for (const key of ['preemptions', 'prefixHits'] as const)
      this.seen[key] = (this.seen[key] ?? 0) + this.model.counters()[key];
    for (const key of ['interruptions', 'overlaps', 'losses'] as const)
      this.seen[key] = (this.seen[key] ?? 0) + this.gate[key];
    await (this.dice.oneIn(4) ? this.disposeInMidStep() : this.disposeAllSequences());
    assert.deepEqual(this.gate.breaches, []);
  }

  private get stepping() {
    return this.actors.filter(({ plain }) => plain.isStepping).length;
  }

  private async act() {
    const { dice } = this;
    if (this.active.length < 2 || dice.oneIn(30))
      return this.add(new Actor(this, this.model.createSequence(sequenceOptions(dice)), new PlainSequence()));
    const actor = dice.pick(this.active);
    const retire = () => (actor.dispose(), dice.oneIn(4) || (this.active = this.active.filter((it) => it !== actor)));
    const goOn = () => (actor.read(), actor.commit(), actor.beginStep());
    const moves = [
      ...Array<() => unknown>(12).fill(goOn),
      ...Array<() => unknown>(3).fill(() => actor.read()),
      ...Array<() => unknown>(2).fill(() => this.add(actor.fork())),
      ...Array<() => unknown>(2).fill(() => actor.rewind()),
      () => actor.commit(),
      () => actor.beginStep(),
      () => actor.abort(),
      retire,
    ];
    await dice.pick(moves)();
  }

  private add(actor?: Actor) {
    if (!actor) return;
    if (this.active.length === MOST_ACTORS) this.active.splice(this.dice.below(MOST_ACTORS), 1)[0].dispose();
    this.active.push(actor);
    this.actors.push(actor);
  }

  /** Ends the batch in flight, or lets the scheduler begin the next. */
  private async turn() {
    const { release, engine } = this.gate;
    if (release && (engine.batchesInFlight === 1 || this.dice.oneIn(2))) return release();
    vi.advanceTimersByTime(1000);
    await settled();
    await new Promise((resolve) => setImmediate(resolve));
  }

  private checkBooks() {
    const { model, gate, budgets } = this;
    const { pages, bytes, idlePages, idleBytes, states, checkpoints } = model.cacheUsage();
    const stateBytes = gate.engine.states?.bytes ?? 0;
    const windowCheckpointBytes = gate.engine.windows?.length ? budgets.checkpointBytes : 0;
    assert.deepEqual(gate.breaches, []);
    assert.equal(model.capacity().queued, this.stepping, 'steps in the queue');
    assert(gate.pages.size <= pages + idlePages, 'the engine has pages that core has forgotten');
    assert(gate.states.size <= states + checkpoints, 'the engine has states that core has forgotten');
    assert(bytes + idleBytes <= budgets.cacheBytes, 'the pages are over their budget');
    assert(idleBytes <= budgets.idleCacheBytes + windowCheckpointBytes, 'the idle pages are over their budget');
    assert(checkpoints * stateBytes <= budgets.checkpointBytes, 'the checkpoints are over their budget');
  }

  /** Takes turns until every step has ended, and any `disposal`, which may have to outwait the scheduler's pause. */
  private async finishSteps(disposal?: Promise<void>) {
    let isDisposing = disposal !== undefined;
    void disposal?.then(() => (isDisposing = false));
    for (let turn = 0; this.stepping > 0 || isDisposing; turn++) {
      // An engine's own disposal takes real time.
      if (this.gate.isDisposed) await disposal;
      assert(turn < MOST_TURNS, 'some steps never end');
      await this.turn();
      await settled();
    }
    await Promise.all(this.actors.map(({ step }) => step));
  }

  private async disposeAllSequences() {
    await this.finishSteps();
    for (const actor of this.actors) actor.dispose();
    this.checkBooks();
    const { pages, states } = this.model.cacheUsage();
    assert.deepEqual({ pages, states }, { pages: 0, states: 0 });
    await this.finishSteps(this.model.dispose());
  }

  private async disposeInMidStep() {
    const disposal = this.model.dispose();
    for (const { plain } of this.actors) plain.isDisposed = true;
    for (const actor of this.active) await (actor.read(), actor.commit(), actor.beginStep());
    await this.finishSteps(disposal);
  }
}

/** Compares each with a fresh sequence that takes its tokens at once. */
async function checkClaims(reference: Model, claims: readonly Claim[]) {
  const rows = new Map<Claim['row'], Promise<Float32Array>>();
  for (const { row } of claims) rows.set(row, rows.get(row) ?? evaluate(reference, row));
  for (const { row, logits, reductions } of claims) {
    const expected = (await rows.get(row)) as Float32Array;
    if (logits) assert.deepEqual(logits, expected, `the logits after ${row.history.length} tokens are wrong`);
    if (reductions) assert.deepEqual(reductions, reduce(expected, REDUCTIONS), 'the reductions are wrong');
  }
}

async function evaluate(reference: Model, { history, headFrom }: Claim['row']) {
  using sequence = reference.createSequence({ sharePrefix: false });
  if (headFrom > 0) await sequence.step(history.slice(0, headFrom)).then(() => sequence.commit());
  if (headFrom >= history.length) return sequence.logits();
  using head = sequence.forkHead?.();
  await head?.step(history.slice(headFrom));
  return head?.logits() as Float32Array;
}
