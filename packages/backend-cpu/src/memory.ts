import { freemem, totalmem } from 'node:os';
import type { MemoryReading } from '@tokenstep/core/authoring';

/** The machine's memory, or a container's limit if that is less. */
export function hostMemory(): MemoryReading {
  // Without a limit, this is 0, undefined or huge, by the version of Node.
  const totalBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  // On macOS the free memory leaves out all that the system could take back, and so is nearly always small.
  const machineFree = process.platform === 'darwin' ? Infinity : freemem();
  return { freeBytes: Math.min(machineFree, totalBytes - process.memoryUsage.rss()), totalBytes };
}
