import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { TokenstepError } from '@tokenstep/core';
import type { NativeDevice } from '@tokenstep/native';
import type { CudaDevice } from './device';

/** The module that cpp/addon.cpp defines. */
interface CudaAddon {
  /** Throws an error with a `code` unless there is a driver and a GPU. The version is 1000 * major + 10 * minor. */
  probe(): { readonly driverVersion: number; readonly devices: CudaDevice[] };
  createDevice(index: number): NativeDevice;
}

export function loadAddon(): CudaAddon {
  const path = fileURLToPath(new URL('../build/tokenstep-cuda.node', import.meta.url));
  try {
    return createRequire(import.meta.url)(path) as CudaAddon;
  } catch (error) {
    const [cause] = (error as Error).message.split('\n');
    throw new TokenstepError(
      'BACKEND_UNAVAILABLE',
      `Could not load ${path} (${cause}): build it with "npm run build:cuda" in a tokenstep checkout, which needs nvcc.`,
      { cause: error },
    );
  }
}
