import { existsSync, readFileSync } from 'node:fs';
import { freemem, totalmem } from 'node:os';
import type { MemoryReading } from '@tokenstep/core/authoring';

/** The machine's memory, or what a container's limit or a `ulimit` leaves of it. */
export function hostMemory(): MemoryReading {
  // Without a limit, this is 0, undefined or huge, by the version of Node.
  const totalBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  // On macOS the free memory leaves out all that the system could take back, and so is nearly always small.
  const machineFree = process.platform === 'darwin' ? Infinity : freemem();
  const ownFree = totalBytes - process.memoryUsage.rss();
  return { freeBytes: Math.min(machineFree, ownFree, roomUnderUlimits()), totalBytes };
}

/** Linux counts what is mapped against these, whether or not it is resident. */
function roomUnderUlimits(): number {
  if (!existsSync('/proc/self/limits')) return Infinity;
  const limits = readFileSync('/proc/self/limits', 'utf8');
  const [data, addresses] = [/^Max data size +(\d+)/m.exec(limits), /^Max address space +(\d+)/m.exec(limits)];
  if (!data && !addresses) return Infinity;
  const status = readFileSync('/proc/self/status', 'utf8');
  const room = (limit: RegExpExecArray | null, kilobytes: RegExp): number =>
    Number(limit?.[1] ?? Infinity) - 1024 * Number(kilobytes.exec(status)?.[1] ?? 0);
  return Math.min(room(data, /^VmData:\s+(\d+)/m), room(addresses, /^VmSize:\s+(\d+)/m));
}
