// The memory of several stages, as the one pool that core's budget knows.
import type { MemoryReading } from '@tokenstep/core/authoring';
import type { LoadedStage } from '../stage';
import type { PartMap } from './part-map';

/** A machine's memory or a GPU's, which several parts may share. */
export interface MemoryPool {
  readonly isGpu: boolean;
  read(): MemoryReading | Promise<MemoryReading>;
}

export interface Tenant {
  readonly pool: MemoryPool;
  readonly map: PartMap;
  readonly sizes: Omit<LoadedStage, 'checksums'>;
  readonly weightBytes: number;
}

/**
 * Each pool holds a fixed share of every page and state, so the one that would fill first decides how much room there is.
 *
 * @param whole - The sizes over all parts.
 */
export async function readRoom(tenants: readonly Tenant[], whole: Tenant['sizes']): Promise<MemoryReading> {
  const readings = [...new Set(tenants.map(({ pool }) => pool))].map(async (pool) => {
    const own = tenants.filter((tenant) => tenant.pool === pool);
    const sum = (bytesOf: (tenant: Tenant) => number): number =>
      own.reduce((total, tenant) => total + bytesOf(tenant), 0);
    const ofGroup = ({ map, sizes }: Tenant, group: number): number => sizes.pageBytes[map.groups.indexOf(group)] ?? 0;
    const shares = whole.pageBytes.map((bytes, group) => sum((tenant) => ofGroup(tenant, group)) / bytes);
    const share = Math.max(...shares, sum(({ sizes }) => sizes.stateBytes) / Math.max(1, whole.stateBytes));
    if (share === 0) return { freeBytes: Infinity, totalBytes: Infinity };
    const { freeBytes, totalBytes } = await pool.read();
    return { freeBytes: freeBytes / share, totalBytes: (totalBytes - sum(({ weightBytes }) => weightBytes)) / share };
  });
  const all = await Promise.all(readings);
  return {
    freeBytes: Math.min(...all.map(({ freeBytes }) => freeBytes)),
    totalBytes: Math.min(...all.map(({ totalBytes }) => totalBytes)),
  };
}
