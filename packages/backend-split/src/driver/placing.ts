import { totalWeightBytes, type LayerRange, type Plan, type PlanCutter, type PlanPart } from '@tokenstep/models';
import { hostMemory, type NativeBackend } from '@tokenstep/native';
import { RemoteStage } from '../remote/remote-stage';
import type { MemoryPool } from './memory';
import { givenRanges, rangesByMemory, type StageRoom } from './ranges';

/** What may become a stage. */
export type Member = NativeBackend | RemoteStage;

/** The members of one load, and the memory that each is in. */
export class Placing {
  private readonly pools = new Map<Member, MemoryPool>();

  /** @param counts - The option `layers`. */
  constructor(
    readonly members: readonly Member[],
    readonly head: NativeBackend,
    private readonly counts?: readonly number[],
  ) {}

  /** The layers of each member. It connects to those that are remote. */
  async ranges(cutter: PlanCutter, whole: Plan, headPart: PlanPart, signal?: AbortSignal): Promise<LayerRange[]> {
    const given = this.counts && givenRanges(cutter, this.counts);
    await this.findPools(signal);
    if (given) return given;
    const embeddingBytes = totalWeightBytes(cutter.embeddingWeights.map((index) => whole.weights[index]));
    const rooms = this.members.map(async (member, index): Promise<StageRoom> => {
      const pool = this.poolOf(member);
      const sharers = this.members.filter((other) => this.poolOf(other) === pool).length;
      const { freeBytes } = await pool.read();
      const forHead = pool === this.poolOf(this.head) ? totalWeightBytes(headPart.plan.weights) : 0;
      return { isGpu: pool.isGpu, freeBytes: (freeBytes - forHead) / sharers - (index === 0 ? embeddingBytes : 0) };
    });
    return rangesByMemory(cutter, whole, await Promise.all(rooms));
  }

  /** Once the ranges are known. */
  poolOf(member: Member): MemoryPool {
    return this.pools.get(member) as MemoryPool;
  }

  private async findPools(signal?: AbortSignal): Promise<void> {
    const host: MemoryPool = { isGpu: false, read: hostMemory };
    const poolOf = async (member: Member): Promise<MemoryPool> => {
      if (!(member instanceof RemoteStage)) return member.deviceRoom ? { isGpu: true, read: member.readMemory } : host;
      const { isGpu } = await member.connect(signal);
      return { isGpu, read: () => member.describe() };
    };
    const distinct = [...new Set([...this.members, this.head])];
    await Promise.all(distinct.map(async (member) => this.pools.set(member, await poolOf(member))));
  }
}
