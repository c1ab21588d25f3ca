import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { posix } from 'node:path';

type ReadFile = (path: string) => string | undefined;

export const MAX_THREADS = 1024;

/** One thread for each physical core that this process may use: under its affinity, and under its container's quota. */
export function defaultThreads(read: ReadFile = readIfPresent, processors = availableParallelism()): number {
  // Rounded down, since threads that overrun a quota are all stopped until its next period.
  return Math.max(1, Math.min(MAX_THREADS, processors, physicalCores(read), ...cpuQuotas(read).map(Math.floor)));
}

/**
 * The cores of the processors that affinity allows, where Linux describes them. Two threads of one core share its
 * vector units and its way to memory, so the second would add little but a wait at every barrier.
 */
function physicalCores(read: ReadFile): number {
  const allowed = /^Cpus_allowed_list:\s*(\S+)/m.exec(read('/proc/self/status') ?? '')?.[1] ?? '';
  const cores = new Set<string | undefined>();
  for (const range of allowed.split(',')) {
    const [first, last = first] = range.split('-').map((number) => parseInt(number, 10));
    for (let processor = first; processor <= last; processor++)
      cores.add(read(`/sys/devices/system/cpu/cpu${processor}/topology/thread_siblings_list`));
  }
  cores.delete(undefined); // a processor that is offline has no such file
  return cores.size > 0 ? cores.size : Infinity;
}

/** The quotas, in processors, of this process's control groups and of their ancestors. */
function cpuQuotas(read: ReadFile): number[] {
  const quotas: number[] = [];
  for (const line of read('/proc/self/cgroup')?.split('\n') ?? []) {
    const [, controllers, ...path] = line.split(':');
    if (path.length === 0) continue;
    const isVersion2 = controllers === '';
    if (!isVersion2 && !controllers.split(',').includes('cpu')) continue;
    // A container often sees its own group as the root of the mount, which the walk upwards reaches last.
    for (let group = posix.resolve('/', path.join(':')); ; group = posix.dirname(group)) {
      const file = (name: string): string =>
        read(posix.join('/sys/fs/cgroup', isVersion2 ? '' : 'cpu', group, name)) ?? '';
      const [quota, period] = isVersion2
        ? file('cpu.max').split(' ')
        : [file('cpu.cfs_quota_us'), file('cpu.cfs_period_us')];
      quotas.push(Number(quota) / Number(period));
      if (group === '/') break;
    }
  }
  return quotas.filter((quota) => quota > 0); // no limit reads as "max", as -1, or as no file
}

function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}
