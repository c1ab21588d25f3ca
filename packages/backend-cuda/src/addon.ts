import { requireAddon, type NativeDevice } from '@tokenstep/native';
import type { CudaDevice } from './device';

/** The module that cpp/addon.cpp defines. */
interface CudaAddon {
  /** Throws an error with a `code` unless there is a driver and a GPU. The version is 1000 * major + 10 * minor. */
  probe(): { readonly driverVersion: number; readonly devices: CudaDevice[] };
  createDevice(index: number): NativeDevice;
}

export function loadAddon(): CudaAddon {
  const platforms = 'Linux x64 with glibc';
  return requireAddon({ backend: 'cuda', platforms, command: 'npm run build:cuda' }) as CudaAddon;
}
