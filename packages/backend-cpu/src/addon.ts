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
  const platforms = 'macOS, Windows x64, and Linux x64 and arm64 with glibc (not musl, as on Alpine)';
  return requireAddon({ backend: 'cpu', platforms, command: 'npm run build' }) as CpuAddon;
}
