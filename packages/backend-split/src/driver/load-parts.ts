// Gives each stage its layers, and loads them all side by side.
import { cpu } from '@tokenstep/backend-cpu';
import type { LoadOptions } from '@tokenstep/core';
import {
  checkPlan,
  PlanCutter,
  weightBytes,
  type LayerRange,
  type OpenedModel,
  type Plan,
  type PlanPart,
} from '@tokenstep/models';
import {
  hostMemory,
  loadProgram,
  type LoadedProgram,
  type NativeBackend,
  type ProgramOptions,
} from '@tokenstep/native';
import { deviceOf, LocalStage } from '../local-stage';
import { RemoteStage } from '../remote/remote-stage';
import type { MemoryPool, Tenant } from './memory';
import { PartMap } from './part-map';
import { givenRanges, rangesByMemory } from './ranges';
import type { Parts } from './route';

export type Member = NativeBackend | RemoteStage;

export interface Placing {
  readonly members: readonly Member[];
  readonly head: NativeBackend;
  /** The option `layers`. */
  readonly counts?: readonly number[];
}

export interface LoadedParts extends Parts {
  /** For each member. One that has no layers is no stage. */
  readonly ranges: readonly LayerRange[];
  /** For each weight of the whole. */
  readonly checksums: readonly bigint[];
  readonly tenants: readonly Tenant[];
}

const bytesOf = ({ weights }: Plan): number => weights.reduce((total, weight) => total + weightBytes(weight), 0);

/** One load. If it fails, it frees what it took, but for the remote members. */
export class PartLoader {
  private readonly cutter: PlanCutter;
  private readonly pools = new Map<Member, MemoryPool>();
  private readonly programs: LoadedProgram[] = [];
  private readonly failure = new AbortController();
  private readonly progress = new Map<PlanPart, number>();
  private totalBytes = 0;

  constructor(
    private readonly opened: OpenedModel,
    private readonly source: string,
    private readonly options: LoadOptions,
  ) {
    this.cutter = new PlanCutter(opened.plan, opened.info.contextLength);
  }

  async load({ members, head: headDevice, counts }: Placing): Promise<LoadedParts> {
    const { cutter, opened, options } = this;
    const headPart = cutter.head();
    const given = counts && givenRanges(cutter, counts);
    await this.findPools([...members, headDevice]);
    const ranges = given ?? (await this.chooseRanges(members, headDevice, headPart));
    const assigned = members.flatMap((member, index) => {
      const range = ranges[index];
      if (range.end > range.first) return { member, range, part: cutter.stage(range) };
      if (member instanceof RemoteStage) void member.dispose();
      return [];
    });
    this.totalBytes = [headPart, ...assigned.map(({ part }) => part)].reduce(
      (total, { plan }) => total + bytesOf(plan),
      0,
    );

    // The first failure ends the other loads.
    const stop = (reason: unknown): void => {
      this.failure.abort(reason);
      for (const member of members) if (member instanceof RemoteStage) void member.dispose();
    };
    const abort = (): void => stop(options.signal?.reason);
    options.signal?.throwIfAborted();
    options.signal?.addEventListener('abort', abort);
    const stages = assigned.map(({ member, part, range }) => this.loadStage(member, part, range));
    const loadingHead = this.loadPart(headDevice, headPart);
    await Promise.all([...stages, loadingHead].map((loading) => loading.catch(stop)));
    options.signal?.removeEventListener('abort', abort);
    if (this.failure.signal.aborted) await Promise.all(this.programs.map(({ program }) => program.dispose()));
    this.failure.signal.throwIfAborted();

    const [loadedStages, head] = [await Promise.all(stages), await loadingHead];
    const headMap = new PartMap(opened.plan, headPart);
    const all = [
      ...loadedStages,
      { map: headMap, checksums: head.checksums, tenant: this.tenant(headDevice, headMap, head) },
    ];
    const checksums: bigint[] = [];
    for (const { map, checksums: own } of all)
      map.part.weights.forEach((weight, index) => (checksums[weight] = own[index]));
    const tenants = all.map(({ tenant }) => tenant);
    return {
      whole: opened.plan,
      stages: loadedStages,
      head: { map: headMap, program: head.program },
      ranges,
      checksums,
      tenants,
    };
  }

  private async findPools(members: readonly Member[]): Promise<void> {
    const host: MemoryPool = { isGpu: false, read: hostMemory };
    const poolOf = async (member: Member): Promise<MemoryPool> => {
      if (!(member instanceof RemoteStage)) return member.deviceRoom ? { isGpu: true, read: member.readMemory } : host;
      const { isGpu } = await member.connect(this.options.signal);
      return { isGpu, read: () => member.describe() };
    };
    await Promise.all([...new Set(members)].map(async (member) => this.pools.set(member, await poolOf(member))));
  }

  private poolOf(member: Member): MemoryPool {
    return this.pools.get(member) as MemoryPool;
  }

  private async chooseRanges(members: readonly Member[], headDevice: Member, head: PlanPart): Promise<LayerRange[]> {
    const { cutter, opened } = this;
    const embeddingBytes = cutter.embeddingWeights.reduce(
      (total, index) => total + weightBytes(opened.plan.weights[index]),
      0,
    );
    const rooms = members.map(async (member, index) => {
      const pool = this.poolOf(member);
      const sharers = members.filter((other) => this.poolOf(other) === pool).length;
      const { freeBytes } = await pool.read();
      const forHead = pool === this.poolOf(headDevice) ? bytesOf(head.plan) : 0;
      return { isGpu: pool.isGpu, freeBytes: (freeBytes - forHead) / sharers - (index === 0 ? embeddingBytes : 0) };
    });
    return rangesByMemory(cutter, opened.plan, await Promise.all(rooms));
  }

  private async loadStage(
    member: Member,
    part: PlanPart,
    range: LayerRange,
  ): Promise<Parts['stages'][number] & { checksums: readonly bigint[]; tenant: Tenant }> {
    const map = new PartMap(this.opened.plan, part);
    if (!(member instanceof RemoteStage)) {
      const loaded = await this.loadPart(member, part);
      return {
        map,
        stage: new LocalStage(part.plan, loaded),
        checksums: loaded.checksums,
        tenant: this.tenant(member, map, loaded),
      };
    }
    const { contextLength, quantize } = this.options;
    const checksums = this.readChecksums(part);
    const assignment = { ...range, taps: this.cutter.taps, contextLength, quantize, plan: part.plan, checksums };
    await Promise.all([checksums, member.assign(assignment)]);
    // A stage that leaves experts on disk holds less than this, and then its free memory is what bounds the cache.
    const { totalBytes, freeBytes } = await member.describe();
    const tenant = {
      pool: this.poolOf(member),
      map,
      sizes: member.loaded,
      weightBytes: Math.min(bytesOf(part.plan), totalBytes - freeBytes),
    };
    return { map, stage: member, checksums: await checksums, tenant };
  }

  private tenant(member: Member, map: PartMap, { program, placement }: LoadedProgram): Tenant {
    return { pool: this.poolOf(member), map, sizes: program, weightBytes: placement.residentBytes };
  }

  private async loadPart(device: NativeBackend, part: PlanPart): Promise<LoadedProgram> {
    const how = { ...this.watching(part), weightBudget: this.options.weightBudget };
    const loaded = await loadProgram(device, { ...this.opened, plan: part.plan }, this.source, how);
    this.programs.push(loaded);
    return loaded;
  }

  /** Those of a remote stage's weights, from the driver's files. They are cached, so only a first load reads it all. */
  private async readChecksums(part: PlanPart): Promise<readonly bigint[]> {
    const { weights } = part.plan;
    const nothing = {
      inputs: { in: 1 },
      operations: [{ op: 'concat', inputs: ['in'], output: 'out' } as const],
      output: 'out',
    };
    const plan = checkPlan({ weights, ropeTables: [], entries: { main: nothing } });
    const onDisk = Int32Array.from(weights.keys()).filter(
      (index) => weights[index].kind !== 'vector' && !weights[index].contents,
    );
    const how = { ...this.watching(part), placement: { onDisk, cacheBytes: 0, residentBytes: 0 } };
    const { program, checksums } = await loadProgram(
      deviceOf('cpu', cpu({ threads: 1 })),
      { ...this.opened, plan },
      this.source,
      how,
    );
    await program.dispose();
    return checksums;
  }

  private watching(part: PlanPart): ProgramOptions {
    const onProgress: ProgramOptions['onProgress'] = (progress) => {
      this.progress.set(part, progress.bytes);
      const bytes = [...this.progress.values()].reduce((total, each) => total + each);
      this.options.onProgress?.({ ...progress, bytes, totalBytes: this.totalBytes });
    };
    return { signal: this.failure.signal, onProgress };
  }
}
