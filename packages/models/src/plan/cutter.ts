// Cuts a plan between layers, into plans of their own:
//
//   tokens -> | the embeddings and some layers | -> | more layers | -> ... -> | the output head, and any draft head |
//
// A part hands the next one row of floats for each token: the buffers that are still to be read, end to end.
import { TokenstepError } from '@tokenstep/core';
import { hiddenStateName } from '@tokenstep/core/authoring';
import { checkPlan } from './check-plan';
import { copyOf, servesDraftHead } from './draft-head';
import { hiddenSizes } from './hidden-states';
import { buffersOf, mapOperation } from './operation-fields';
import type { Operation } from './operations';
import type { EntryDraft, Plan } from './plan';

const [CARRIED_IN, CARRIED_OUT] = ['carried in', 'carried out'];

/**
 * Some layers of a model, counted from 0. Those from 0 come with the embeddings.
 *
 * @internal
 */
export interface LayerRange {
  /** The first. */
  readonly first: number;
  /** The one after the last. */
  readonly end: number;
}

/**
 * A plan that does some of another's work. Its `main` has at most one input, which is what the part before it gives.
 *
 * @internal
 */
export interface PlanPart {
  /** It has the hidden states that lie in it, under their names in the whole. */
  readonly plan: Plan;
  /** For each of its weights, the index in the whole. */
  readonly weights: readonly number[];
  /** For each operation of its `main`, the index in the whole of that one, or of the one that it prepares for. */
  readonly operations: readonly number[];
}

/** An operation of a part, with its place in the whole. */
interface Placed {
  readonly operation: Operation;
  readonly index: number;
}

/**
 * Knows where a plan can be cut, and makes its parts.
 *
 * @internal
 */
export class PlanCutter {
  /** How many layers there are. */
  readonly layers: number;
  /** The hidden states that are carried to the last part, for a draft head. */
  readonly taps: readonly number[];
  /** The model's own operations. */
  private readonly placed: readonly Placed[];

  /** @param taps - Default: those of the plan's own draft head. */
  constructor(
    private readonly whole: Plan,
    private readonly contextLength: number,
    taps?: readonly number[],
  ) {
    this.layers = hiddenSizes(whole).layers;
    if (this.layers === 0) throw cannotCut('marks no layers');
    const states = Array.from({ length: this.layers + 1 }, (_, layer) => layer);
    this.taps = states.filter((layer) => taps?.includes(layer) ?? Object.hasOwn(whole.buffers, copyOf(layer)));
    this.placed = this.everyOperation.filter(({ operation }) => !servesDraftHead(operation));
  }

  /** Whether a part can begin with a layer. Those that share a cache, or a choice of experts or blocks, stay together. */
  canCutBefore(layer: number): boolean {
    if (layer === 0) return true;
    const [before, after] = [this.between(0, layer), this.between(layer, Infinity)];
    const cacheOf = ({ operation }: Placed): string[] => {
      const { kept } = operation as Plan['entries'][string]['operations'][number];
      return kept ? [`${kept.group} ${kept.part}`] : [];
    };
    const earlierCaches = new Set(before.flatMap(cacheOf));
    if (after.flatMap(cacheOf).some((cache) => earlierCaches.has(cache))) return false;
    // Kernels trust these to be in range, so they must never come from outside.
    const indices = new Set(before.map(({ operation }) => indicesOf(operation)));
    return !readFirst(after).some((buffer) => indices.has(buffer));
  }

  /** The indices of the weights that come before the first layer. */
  get embeddingWeights(): number[] {
    return usedBy(
      this.between(0, 0).map(({ operation }) => operation),
      'weight',
    );
  }

  /** The indices of the weights of some layers, without the embeddings. */
  weightsOf({ first, end }: LayerRange): number[] {
    const own = this.between(first, end).filter(({ index }) => index >= this.pointOf(0));
    return usedBy(
      own.map(({ operation }) => operation),
      'weight',
    );
  }

  /** The part for some layers. */
  stage({ first, end }: LayerRange): PlanPart {
    if (!this.canCutBefore(first) || !this.canCutBefore(end))
      throw cannotCut(`cannot be cut at layers ${first} and ${end}`);
    const isOwn = (layer: number): boolean => layer <= end && (layer > first || first === 0);
    const copies = this.taps.filter(isOwn).map((layer): Placed => {
      return { operation: { op: 'concat', inputs: ['hidden'], output: copyOf(layer) }, index: this.pointOf(layer) - 1 };
    });
    const pack: Operation = { op: 'concat', inputs: this.carriedInto(end), output: CARRIED_OUT };
    // The sort is stable, so a copy follows the operation that ends its layer.
    const body = [...this.between(first, end), ...copies].sort((a, b) => a.index - b.index);
    const states = Array.from({ length: end + 1 }, (_, layer) => layer).filter(isOwn);
    return this.part(first, [...body, { operation: pack, index: this.pointOf(end) - 1 }], {
      output: CARRIED_OUT,
      snapshots: states.map(hiddenStateName),
      others: {},
    });
  }

  /** The last part: what follows the layers, all that serves a draft head, and every entry but `main`. */
  head(): PlanPart {
    const { main, ...others } = this.whole.entries;
    if (!this.canCutBefore(this.layers)) throw cannotCut('has an output head that shares the cache of a layer');
    const isCopy = (operation: Operation): boolean =>
      this.taps.some((layer) => buffersOf(operation).written.includes(copyOf(layer)));
    const drafting = this.everyOperation.filter(({ operation }) => servesDraftHead(operation) && !isCopy(operation));
    const body = [...drafting, ...this.between(this.layers, Infinity)];
    return this.part(this.layers, body, { output: main.output, snapshots: [], others });
  }

  private get everyOperation(): Placed[] {
    return this.whole.entries.main.operations.map((operation, index) => ({ operation, index }));
  }

  /** How many operations come before a hidden state. */
  private pointOf(layer: number): number {
    return layer > this.layers ? Infinity : this.whole.entries.main.snapshots[hiddenStateName(layer)].after;
  }

  private between(first: number, end: number): Placed[] {
    const [from, to] = [first === 0 ? 0 : this.pointOf(first), this.pointOf(end)];
    return this.placed.filter(({ index }) => index >= from && index < to);
  }

  /** For layer 0, these are the inputs of the whole, in their order. */
  private carriedInto(layer: number): string[] {
    if (layer === 0) return Object.keys(this.whole.entries.main.inputs ?? {});
    return [...readFirst(this.between(layer, Infinity)).sort(), ...this.taps.filter((tap) => tap <= layer).map(copyOf)];
  }

  /** The operations that take a carried row apart, and the width of that row. */
  private unpacking(layer: number, index: number): { unpack: Placed[]; width: number } {
    const { buffers } = this.whole;
    let width = 0;
    const unpack = this.carriedInto(layer).map((output): Placed => {
      const count = Object.hasOwn(buffers, output) ? buffers[output] : buffers.hidden;
      width += count;
      return { operation: { op: 'narrow', input: CARRIED_IN, first: width - count, count, output }, index };
    });
    return { unpack, width };
  }

  private part(
    first: number,
    body: readonly Placed[],
    { output, snapshots, others }: { output: string; snapshots: readonly string[]; others: Plan['entries'] },
  ): PlanPart {
    const { whole } = this;
    const { unpack, width } = this.unpacking(first, body[0].index);
    const placed = [...unpack, ...body];
    const points = snapshots.map((name) => {
      const { buffer, after } = whole.entries.main.snapshots[name];
      const last = body.findIndex(({ index }) => index === after - 1);
      return [name, { buffer, after: unpack.length + last + 1 }] as const;
    });
    const main: EntryDraft = {
      inputs: width > 0 ? { [CARRIED_IN]: width } : {},
      operations: placed.map(({ operation }) => operation),
      output,
      snapshots: Object.fromEntries(points),
    };
    const { plan, weights } = standingAlone(whole, { main, ...others }, this.contextLength);
    return { plan, weights, operations: placed.map(({ index }) => index) };
  }
}

/** The plan of some entries, with only the weights and the rope tables that those use. */
function standingAlone(
  whole: Plan,
  entries: Record<string, EntryDraft>,
  contextLength: number,
): Omit<PlanPart, 'operations'> {
  const operations = Object.values(entries).flatMap((entry) => entry.operations);
  const [weights, tables] = [usedBy(operations, 'weight'), usedBy(operations, 'ropeTable')];
  const renumbered = (operation: Operation): Operation =>
    mapOperation(operation, ({ field, value }) => {
      if (field.type === 'weight') return weights.indexOf(value as number);
      return field.type === 'ropeTable' ? tables.indexOf(value as number) : value;
    });
  const draft = {
    weights: weights.map((index) => whole.weights[index]),
    ropeTables: tables.map((index) => whole.ropeTables[index]),
    entries: Object.fromEntries(
      Object.entries(entries).map(([name, entry]) => [
        name,
        { ...entry, operations: entry.operations.map(renumbered) },
      ]),
    ),
  };
  const plan = checkPlan(draft, contextLength);
  // Only a plan with attention computes its angles in float32.
  const hasAttention = ({ cacheGroups }: Plan): boolean => cacheGroups.some(({ kind }) => kind !== 'state');
  if (tables.length > 0 && hasAttention(plan) !== hasAttention(whole))
    throw cannotCut('has a rope far from any attention');
  const { tokenLimit, positionLimit, textRows } = whole;
  return { plan: { ...plan, tokenLimit, positionLimit, textRows }, weights };
}

/** The buffers that some operations read before they write them. */
function readFirst(placed: readonly Placed[]): string[] {
  const [known, needed] = [new Set<string>(), new Set<string>()];
  for (const { operation } of placed) {
    const { read, written, addedTo } = buffersOf(operation);
    for (const buffer of [...read, ...addedTo]) if (!known.has(buffer)) needed.add(buffer);
    for (const buffer of written) known.add(buffer);
  }
  return [...needed];
}

/** The buffer in which an operation leaves the numbers of experts or of blocks. */
function indicesOf(operation: Operation): string | undefined {
  if (operation.op === 'route') return operation.choices;
  return operation.op === 'indexer' ? operation.output : undefined;
}

/** In the order of their first use. */
function usedBy(operations: readonly Operation[], type: 'weight' | 'ropeTable'): number[] {
  const indices = new Set<number>();
  for (const operation of operations) {
    mapOperation(operation, ({ field, value }) => {
      if (field.type === type) indices.add(value as number);
      return value;
    });
  }
  return [...indices];
}

function cannotCut(problem: string): TokenstepError {
  return new TokenstepError(
    'UNSUPPORTED_MODEL',
    `This model ${problem}: split it elsewhere, or run it on one backend.`,
  );
}
