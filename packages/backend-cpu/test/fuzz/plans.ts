// Real plans, and mutations that know enough of them that many still fit together.
import { openModel, type Operation, type Plan, type PlanDraft } from '@tokenstep/models';
import type { Dice } from '../../../../test/support/dice';
import { FORMATS } from '../../../../test/support/random-model';
import { fixture } from '../../../../test/support/sources';
import { OPERATION_NAMES, probePlan } from '../../../backend-cuda/src/self-check/probes';
import { nearby, placesIn, spoil, valueAt, type Tree } from './hostile';

const MODELS = [
  'gpt2',
  'gemma3',
  'phi3',
  'qwen3moe',
  'bdh',
  'qwen2-q4_0.gguf',
  'qwen35moe-rotated.gguf',
  'gemma4',
  'gptoss-mxfp4',
  'ministral3',
  'deepseek3-fp8',
  'nemotronhmoe',
  'bdh-summary',
];
const ACTIVATIONS = [undefined, 'silu', 'gelu', 'relu', 'sigmoid', 'geluErf', 'tanh', 'quickGelu', 'reluSquared'];
const OPTIONS: Record<string, unknown[]> = {
  add: [true, false],
  activation: ACTIVATIONS,
  by: ['token', 'position'],
  kind: ['rms', 'layer'],
  pairs: ['halves', 'adjacent'],
  over: ['chosen', 'all'],
  sharing: ['grouped', 'tiled'],
  signed: ['before', 'after'],
  window: [undefined, 1, 2, 31, 33, 129],
  cache: [undefined, 'mtp', 'other'],
};
const WEIGHT_KEYS = ['table', 'weight', 'bias', 'gate', 'signs', 'taps', 'rate', 'decay', 'sinks', 'skip'];
const SIZE_KEYS = [
  'rows',
  'columns',
  'headSize',
  'keySize',
  'size',
  'slabs',
  'count',
  'groups',
  'heads',
  'first',
  'blockSize',
  'dilation',
  'segments',
  'period',
];

export async function realPlans(): Promise<Plan[]> {
  const withHeads = ['qwen35', 'qwen35moe', 'qwen4moe'].map((name) =>
    openModel(fixture(`tiny/${name}`), { mtp: true }),
  );
  const opened = await Promise.all([...withHeads, ...MODELS.map((name) => openModel(fixture(`tiny/${name}`)))]);
  return [...opened.map(({ plan }) => plan), probePlan(FORMATS), ...OPERATION_NAMES.map((name) => probePlan([name]))];
}

export const operationsOf = (plan: Plan) => Object.values(plan.entries).flatMap(({ operations }) => operations);

/** What checking added to the original is left out, and is worked out again. */
export function mutant(dice: Dice, original: Plan): PlanDraft {
  const plan = structuredClone(original);
  const mutations = [resize, resize, resize, rewire, rewire, reweigh, setOption, reorder, reformat, nudge, inflate];
  for (let count = dice.pick([1, 1, 1, 2, 3]); count > 0; count--) dice.pick(mutations)(dice, plan);
  // The lens is never run here, and the width of its input would refuse every mutant of another width.
  const entries = Object.entries(plan.entries)
    .filter(([name]) => name !== 'lens')
    .map(([name, { operations, output }]) => [name, { operations, output }]);
  const draft: PlanDraft = { weights: plan.weights, ropeTables: plan.ropeTables, entries: Object.fromEntries(entries) };
  if (dice.oneIn(8)) spoil(dice, anyPartOf(dice, draft));
  return draft;
}

/** One of the parts of a plan that an architecture makes. */
export const anyPartOf = (dice: Dice, { weights, ropeTables, entries }: PlanDraft): unknown =>
  dice.pick([weights, ropeTables, entries.main, entries.main]);

const placesOfSizes = (plan: Plan) => placesIn(plan).filter(({ key }) => SIZE_KEYS.includes(key));

/** Changes a size everywhere, with or without its multiples. */
function resize(dice: Dice, plan: Plan) {
  const places = placesOfSizes(plan).filter(({ holder, key }) => Number(holder[key]) > 1);
  if (places.length === 0) return;
  const from = Number(valueAt(dice.pick(places)));
  const [to, withMultiples] = [dice.oneIn(2) ? 1 + dice.below(from) : nearby(dice, from), !dice.oneIn(3)];
  for (const { holder, key } of places) {
    const times = Number(holder[key]) / from;
    if (withMultiples ? Number.isInteger(times) : times === 1) holder[key] = times * to;
  }
  if (dice.oneIn(2)) Object.assign(plan, { ropeTables: plan.ropeTables.map((table) => table.slice(0, dice.below(3))) });
}

/** Gives an operation, or an entry, another buffer: mostly one of the same width. */
function rewire(dice: Dice, { buffers, entries }: Plan) {
  const isBuffer = (value: unknown) => typeof value === 'string' && value in buffers;
  const { holder, key } = dice.pick(
    placesIn(entries).filter(({ holder, key }) => key !== 'op' && isBuffer(holder[key])),
  );
  const alike = Object.keys(buffers).filter((name) => buffers[name] === buffers[String(holder[key])]);
  holder[key] = dice.pick(dice.oneIn(5) || alike.length === 0 ? Object.keys(buffers) : alike);
}

/** Gives an operation another weight, mostly one of the same width, or none. */
function reweigh(dice: Dice, { weights, entries }: Plan) {
  const places = placesIn(entries).filter(
    ({ holder, key }) => WEIGHT_KEYS.includes(key) && Number(holder[key]) in weights,
  );
  if (places.length === 0) return;
  const { holder, key } = dice.pick(places);
  const alike = [...weights.keys()].filter((id) => weights[id].columns === weights[Number(holder[key])].columns);
  holder[key] = dice.pick([undefined, dice.below(weights.length), ...alike]);
}

function setOption(dice: Dice, plan: Plan) {
  const operation = dice.pick(operationsOf(plan));
  const target = (operation.op === 'matmul' ? dice.pick(operation.products) : operation) as unknown as Tree;
  const absent = operation.op === 'attention' ? ['window', 'cache'] : ['add', 'activation'];
  const key = dice.pick([...absent, ...Object.keys(OPTIONS).filter((option) => option in target)]);
  target[key] = dice.pick(OPTIONS[key]);
}

/** Drops an operation, or puts one of any entry anywhere. */
function reorder(dice: Dice, plan: Plan) {
  const operations = dice.pick(Object.values(plan.entries)).operations as Operation[];
  if (dice.oneIn(3) && operations.length > 1) operations.splice(dice.below(operations.length), 1);
  else operations.splice(dice.below(operations.length + 1), 0, structuredClone(dice.pick(operationsOf(plan))));
}

/** Reads a weight's bytes in another way, which makes numbers of every kind, NaN included. */
function reformat(dice: Dice, { weights }: Plan) {
  const weight = dice.pick(weights);
  const change = dice.pick([
    { format: dice.pick(FORMATS) },
    { loadAs: dice.pick(['q8_0', 'q4_0', 'f32', dice.pick(FORMATS)]) },
    { offset: dice.below(weight.offset + 1) },
    { columnStride: dice.pick([undefined, weight.rows, nearby(dice, weight.rows)]) },
    { parts: Array.from({ length: dice.below(5) }, () => ({ path: weight.path, offset: weight.offset })) },
    { transform: dice.pick(['plusOne', 'minusExp']), loadAs: 'f32' },
    { path: dice.pick(['', fixture('tiny'), fixture('tiny/nothing')]) },
  ]);
  Object.assign(weight, change);
}

function nudge(dice: Dice, plan: Plan) {
  const { holder, key } = dice.pick(placesIn(plan).filter(({ holder, key }) => typeof holder[key] === 'number'));
  holder[key] = nearby(dice, Number(holder[key]));
}

/** Asks for gigabytes, in ways that fit together. */
function inflate(dice: Dice, plan: Plan) {
  const buffers = plan.buffers as Record<string, number>;
  const operations = plan.entries.main.operations as Operation[];
  if (dice.oneIn(2)) {
    const size = 2 ** (20 + dice.below(5));
    const weight = { ...dice.pick(plan.weights), rows: 384, columns: size, columnStride: dice.pick([undefined, 384]) };
    return void Object.assign(plan, { weights: [...plan.weights, weight] });
  }
  const start = operations.findIndex(({ op }) => op === 'embed');
  if (start < 0) return;
  let wide = (operations[start] as { output: string }).output;
  const added: Operation[] = [];
  for (const limit = 2 ** dice.pick([10, 15, 23]); buffers[wide] >= 1 && buffers[wide] < limit; wide += '+') {
    buffers[`${wide}+`] = 2 * buffers[wide];
    added.push({ op: 'concat', inputs: [wide, wide], output: `${wide}+` });
  }
  const contents = new Uint8Array(Float32Array.of(0.5).buffer);
  const one = { name: 'one', path: '', offset: 0, kind: 'vector', format: 'f32', rows: 1, columns: 1, contents };
  Object.assign(plan, { weights: [...plan.weights, one] });
  buffers.square = buffers[wide];
  added.push({ op: 'hebbian', key: wide, value: wide, decay: plan.weights.length - 1, output: 'square' });
  operations.splice(start + 1, 0, ...added);
}
