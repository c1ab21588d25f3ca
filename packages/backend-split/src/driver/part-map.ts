import { hiddenStateName } from '@tokenstep/core/authoring';
import type { CacheGroup, LowRankChange, Plan, PlanPart, Snapshot } from '@tokenstep/models';
import { WORK_COUNTERS, type NativeChunk } from '@tokenstep/native';
import { pagedGroups, type StageChunk } from '../stage';

const windowOf = (group: CacheGroup): number => (group.kind === 'window' ? group.window : Infinity);
const pagedWindows = (plan: Plan): number[] => pagedGroups(plan).map(windowOf);

/** Translates between the numbers of a whole plan and those of one part. */
export class PartMap {
  /** For each of the part's groups of pages, the one of the whole that it has some layers of. */
  readonly groups: readonly number[];
  readonly hasStates: boolean;
  /** The number of each hidden state that lies in the part, by how many of the whole's operations come before it. */
  private readonly layers = new Map<number, number>();

  constructor(
    whole: Plan,
    readonly part: PlanPart,
  ) {
    const { cacheGroups, entries } = part.plan;
    this.groups = pagedWindows(part.plan).map((window) => pagedWindows(whole).indexOf(window));
    this.hasStates = cacheGroups.some(({ kind }) => kind === 'state');
    const { snapshots } = whole.entries.main;
    for (let layer = 0; Object.hasOwn(snapshots, hiddenStateName(layer)); layer++) {
      const name = hiddenStateName(layer);
      if (Object.hasOwn(entries.main.snapshots, name)) this.layers.set(snapshots[name].after, layer);
    }
  }

  /** The hidden state that a snapshot of the whole is, if it lies in this part. */
  layerOf({ after }: Snapshot): number | undefined {
    return this.layers.get(after);
  }

  /** The part's share of a chunk, without its inputs and outputs. */
  chunkOf(chunk: NativeChunk, entry = 'main'): Omit<StageChunk, 'outputRows' | 'hidden'> {
    const { tokens, position, earlierTokens, variant, pages = [], state } = chunk;
    const { lookBack } = this.part.plan.entries[entry];
    return {
      tokens,
      position,
      earlierTokens: lookBack ? earlierTokens?.slice(-lookBack) : undefined,
      variant,
      pages: this.groups.flatMap((group) => pages.at(group) ?? []),
      state: this.hasStates ? state : undefined,
    };
  }

  lowRanksOf(changes: readonly LowRankChange[]): LowRankChange[] {
    return changes
      .map((change) => ({ ...change, weight: this.part.weights.indexOf(change.weight) }))
      .filter(({ weight }) => weight >= 0);
  }

  /** Adds the work of a batch of its `main` to that of the whole. What comes after its operations are the reductions. */
  addWork(total: Float64Array, work: Float64Array): void {
    const { operations } = this.part;
    for (let counter = 0; counter < WORK_COUNTERS; counter++) total[counter] += work.at(counter) ?? 0;
    work.subarray(WORK_COUNTERS).forEach((ms, index) => {
      total[index < operations.length ? WORK_COUNTERS + operations[index] : total.length - 1] += ms;
    });
  }
}
