import { requireAddon, type NativeDevice } from '@tokenstep/native';
import type { Isa } from './isa';

/** The module that cpp/addon.cpp defines. */
interface CpuAddon {
  /** The builds that this processor can run, slowest first. */
  readonly isas: readonly Isa[];
  /** @param isa - An index into `isas`. */
  createDevice(isa: number, threads: number): NativeDevice;
}

export function loadAddon(): CpuAddon {
  const remedy = 'build it for this machine with "npm run build" in a tokenstep checkout';
  return requireAddon(new URL('../build/tokenstep-cpu.node', import.meta.url), remedy) as CpuAddon;
}
