import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { TokenstepError } from '@tokenstep/core';
import type { NativeDevice } from '@tokenstep/native';
import type { Isa } from './isa';

/** The module that cpp/addon.cpp defines. */
interface CpuAddon {
  /** The builds that this processor can run, slowest first. */
  readonly isas: readonly Isa[];
  /** @param isa - An index into `isas`. */
  createDevice(isa: number, threads: number): NativeDevice;
}

export function loadAddon(): CpuAddon {
  const path = fileURLToPath(new URL('../build/tokenstep-cpu.node', import.meta.url));
  try {
    return createRequire(import.meta.url)(path) as CpuAddon;
  } catch (error) {
    const [cause] = (error as Error).message.split('\n');
    throw new TokenstepError(
      'BACKEND_UNAVAILABLE',
      `Could not load ${path} (${cause}): build it for this machine with "npm run build" in a tokenstep checkout.`,
      { cause: error },
    );
  }
}
