// Gives each stage its layers, and loads them all side by side.
import type { LoadOptions } from '@tokenstep/core';
import { PlanCutter, totalWeightBytes, type LayerRange, type OpenedModel, type PlanPart } from '@tokenstep/models';
import { loadProgram, type LoadedProgram, type NativeBackend, type ProgramOptions } from '@tokenstep/native';
import { LocalStage } from '../local-stage';
import { RemoteStage } from '../remote/remote-stage';
import { readChecksums } from './checksums';
import type { Tenant } from './memory';
import { PartMap } from './part-map';
import type { Member, Placing } from './placing';
import type { Parts } from './route';

export interface LoadedParts extends Parts {
  /** For each member. One that has no layers is no stage. */
  readonly ranges: readonly LayerRange[];
  /** For each weight of the whole. */
  readonly checksums: readonly bigint[];
  readonly tenants: readonly Tenant[];
}

/** One load. If it fails, it frees what it took, but for the remote members. */
export class PartLoader {
  private readonly cutter: PlanCutter;
  private readonly programs: LoadedProgram[] = [];
  private readonly failure = new AbortController();
  private readonly progress = new Map<PlanPart, number>();
  private totalBytes = 0;

  constructor(
    private readonly placing: Placing,
    private readonly opened: OpenedModel,
    private readonly source: string,
    private readonly options: LoadOptions,
  ) {
    this.cutter = new PlanCutter(opened.plan, opened.info.contextLength);
  }

  async load(): Promise<LoadedParts> {
    const { cutter, opened, options, placing } = this;
    const { members, head: headDevice } = placing;
    const headPart = cutter.head();
    const ranges = await placing.ranges(cutter, opened.plan, headPart, options.signal);
    const assigned = members.flatMap((member, index) => {
      const range = ranges[index];
      if (range.end > range.first) return { member, range, part: cutter.stage(range) };
      if (member instanceof RemoteStage) void member.dispose();
      return [];
    });
    this.totalBytes = [headPart, ...assigned.map(({ part }) => part)].reduce(
      (total, { plan }) => total + totalWeightBytes(plan.weights),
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
    const checksums = readChecksums({ ...this.opened, plan: part.plan }, this.source, this.watching(part));
    const assignment = { ...range, taps: this.cutter.taps, contextLength, quantize, plan: part.plan, checksums };
    await Promise.all([checksums, member.assign(assignment)]);
    // A stage that leaves experts on disk holds less than this, and then its free memory is what bounds the cache.
    const { totalBytes, freeBytes } = await member.describe();
    const tenant = {
      pool: this.placing.poolOf(member),
      map,
      sizes: member.loaded,
      weightBytes: Math.min(totalWeightBytes(part.plan.weights), totalBytes - freeBytes),
    };
    return { map, stage: member, checksums: await checksums, tenant };
  }

  private tenant(member: Member, map: PartMap, { program, placement }: LoadedProgram): Tenant {
    return { pool: this.placing.poolOf(member), map, sizes: program, weightBytes: placement.residentBytes };
  }

  private async loadPart(device: NativeBackend, part: PlanPart): Promise<LoadedProgram> {
    const how = { ...this.watching(part), weightBudget: this.options.weightBudget };
    const loaded = await loadProgram(device, { ...this.opened, plan: part.plan }, this.source, how);
    this.programs.push(loaded);
    return loaded;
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
