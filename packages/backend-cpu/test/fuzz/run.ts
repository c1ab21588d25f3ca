// The fuzzer's process: `run.ts plans|calls <cases> [emulator]`. It prints each case's seed before the case, so that a
// crash or a hang can be repeated, and at the end a tally as JSON.
import assert from 'node:assert/strict';
import { writeSync } from 'node:fs';
import { checkPlan, type Plan } from '@tokenstep/models';
import type { NativeDevice, NativeProgram } from '@tokenstep/native';
import { caseSeeds, Dice } from '../../../../test/support/dice';
import { loadAddon } from '../../src/addon';
import { BatchMaker } from './batches';
import { attempt, placesIn, sabotage, spoil, trap, valueAt } from './hostile';
import { anyPartOf, mutant, operationsOf, realPlans } from './plans';

/** A case may add this much to the process's peak memory.  */
const MOST_KILOBYTES = 1 << 20;

const [kind, cases, target] = process.argv.slice(2);
const plans = await realPlans();
const tally = { ran: 0, refused: 0, operations: new Set<string>() };
const cpu = loadAddon();

async function openDevice(dice: Dice): Promise<NativeDevice> {
  if (target !== 'emulator') return cpu.createDevice(dice.below(cpu.isas.length), 2 + dice.below(2));
  await import('../../../backend-cuda/test/emulator/use.cjs' as string);
  return (await import('../../../backend-cuda/src/addon')).loadAddon().createDevice(0);
}

async function withProgram<T>(device: NativeDevice, plan: Plan, use: (program: NativeProgram) => Promise<T>) {
  const program = await device.compile(plan);
  try {
    await Promise.all(plan.weights.map((_, index) => program.loadWeight(index)));
    return await use(program);
  } finally {
    await attempt(() => program.dispose());
  }
}

/** All that a plan gives for some sound batches. */
function resultsOf(device: NativeDevice, plan: Plan, seed: number) {
  return withProgram(device, plan, async (program) => {
    const maker = new BatchMaker(new Dice(seed), plan, program);
    // A mutant may have no place for them.
    await attempt(() => program.addToVariant(0, maker.changes()));
    await program.addToVariant(0, { lowRanks: [], steerings: [] });
    const results: (Float32Array | Float64Array | undefined)[] = [];
    for (const lengths of [[1, 5, 37], [1, 3, 16], seed % 8 ? [1] : [85], 'head'] as const) {
      if (lengths === 'head' && !('mtp' in plan.entries)) break;
      const chunks = lengths === 'head' ? maker.head() : maker.main(lengths);
      const { scans, snapshots } = await program.run({ entry: lengths === 'head' ? 'mtp' : 'main', chunks });
      results.push(...scans, ...snapshots, ...chunks.flatMap(({ outputs }) => outputs.map(({ logits }) => logits)));
    }
    return results;
  });
}

/** A mutant is refused, or gives what the scalar build gives on one thread: so it reads nothing that is not written. */
async function fuzzPlan(dice: Dice, seed: number) {
  const draft = mutant(dice, dice.pick(plans));
  const device = await openDevice(dice);
  if (dice.oneIn(10)) {
    trap(dice, anyPartOf(dice, draft));
    return attempt(async () => (await device.compile(checkPlan(draft))).dispose());
  }
  const plan = await attempt(() => checkPlan(draft));
  const results = plan && (await attempt(() => resultsOf(device, plan, seed)));
  if (!plan || !results) return void tally.refused++;
  tally.ran++;

  for (const { op } of operationsOf(plan)) tally.operations.add(op);
  const expected = await resultsOf(cpu.createDevice(0, 1), plan, seed);
  // Object.is, since the bits of a NaN are not promised.
  const isSame = (index: number) => expected[index]?.every((value, at) => Object.is(value, results[index]?.[at]));
  const wrong = expected.findIndex((_, index) => isSame(index) === false);
  if (wrong >= 0) assert.deepEqual(Array.from(results[wrong] ?? []), Array.from(expected[wrong] ?? []));
}

/** Spoilt calls among sound ones, several at a time, whose inputs are then taken away. */
async function fuzzCalls(dice: Dice) {
  const plan = dice.pick(plans);
  const settings = [0, 1];
  spoil(dice, settings);
  await attempt(() => cpu.createDevice(settings[0], settings[1]));
  await withProgram(await openDevice(dice), plan, async (program) => {
    const maker = new BatchMaker(dice, plan, program);
    const numbers = () => Int32Array.from({ length: dice.below(4) }, () => dice.below(40));
    const meddle = () => void attempt(() => (dice.oneIn(4) ? program.dispose() : program.freePages(0, numbers())));
    await program.addToVariant(0, maker.changes());
    const calls: Promise<unknown>[] = [];
    const call = (name: keyof NativeProgram, given: unknown[], isSpoilt: boolean) => {
      const hasTrap = isSpoilt && dice.oneIn(3);
      for (let count = isSpoilt && !hasTrap ? dice.pick([1, 1, 2, 3]) : 0; count > 0; count--) spoil(dice, given);
      // The arrays of logits are the engine's own until the call ends.
      const places = placesIn(given);
      const logits = places.filter(({ key }) => key === 'logits').map(valueAt);
      const inputs = places.map(valueAt).filter((value) => !logits.includes(value));
      if (hasTrap) trap(dice, given, meddle);
      const outcome = attempt(() => Reflect.apply(program[name] as () => unknown, undefined, given));
      for (const input of inputs) if (dice.oneIn(3)) sabotage(dice, input);
      calls.push(outcome.then((result) => isSpoilt && name === 'run' && tally[result ? 'ran' : 'refused']++));
    };
    for (let turn = 0; turn < 6; turn++) {
      const chunks = maker.main([1, 1, 2, 16, 35]);
      // The sound call comes last, so that its pages and states are there for the next turn.
      for (let left = 3; left >= 0; left--)
        call('run', [{ entry: 'main', chunks: structuredClone(chunks), timesOperations: dice.oneIn(4) }], left > 0);
      const steps = 1 + dice.below(5);
      const [name, given] = dice.pick<() => [keyof NativeProgram, unknown[]]>([
        () => ['run', [{ entry: 'main', chunks: maker.main([], steps), repeat: { steps, stopTokens: numbers() } }]],
        () => ['run', ['mtp' in plan.entries ? { entry: 'mtp', chunks: maker.head() } : { entry: 'main', chunks: [] }]],
        () => ['freePages', [dice.below(2), numbers()]],
        () => ['freeStates', [numbers()]],
        () => ['addToVariant', [dice.below(2), maker.changes()]],
        () => ['freeVariant', [dice.below(2)]],
        () => ['loadWeight', [dice.below(plan.weights.length)]],
      ])();
      call(name, given, dice.oneIn(2));
      if (dice.oneIn(2)) await Promise.all(calls);
    }
    await Promise.all(calls);
  });
}

for (const seed of caseSeeds(Number(cases))) {
  writeSync(1, `${seed}\n`);
  const before = process.resourceUsage().maxRSS;
  await (kind === 'plans' ? fuzzPlan : fuzzCalls)(new Dice(seed), seed);
  const grown = process.resourceUsage().maxRSS - before;
  assert(grown < MOST_KILOBYTES, `The case took ${grown >> 10} MiB.`);
}
writeSync(1, `${JSON.stringify({ ...tally, operations: tally.operations.size })}\n`);
