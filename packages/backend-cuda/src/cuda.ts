import type { Backend } from '@tokenstep/core';
import { createCacheBudget } from '@tokenstep/core/authoring';
import { weightBytes, type Weight } from '@tokenstep/models';
import { callAddon, loadModel, type Room } from '@tokenstep/native';
import { name, version } from '../package.json';
import { loadAddon } from './addon';
import type { CudaDevice } from './device';
import { probeCuda, type CudaOptions } from './probe';
import { selfChecking } from './self-check';

/** The CUDA backend. Its models share one stream and one host thread, which exist while any of them is loaded. */
export interface CudaBackend extends Backend {
  /** The GPU that it runs on. */
  readonly device: CudaDevice;
}

/**
 * Makes a CUDA backend. Throws `BACKEND_UNAVAILABLE` without a driver, with an old one, or without such a GPU. A load
 * first checks the kernels that are new to it, and rejects with `BACKEND_MISMATCH` if the GPU gets one wrong.
 */
export function cuda(options: CudaOptions = {}): CudaBackend {
  const { error, devices } = probeCuda(options);
  if (error) throw error;
  const device = devices[options.device ?? 0];
  const native = selfChecking(loadAddon().createDevice(device.index), device.name);
  const totalBytes = device.memoryBytes;
  const freeBytes = async (): Promise<number> => (await callAddon(() => native.freeBytes())) ?? totalBytes;
  const budget = createCacheBudget(async () => ({ freeBytes: await freeBytes(), totalBytes }));
  const deviceRoom = async (): Promise<Room['device']> => ({ bytes: await freeBytes(), sizeOf });
  const backend = { device: native, budget, deviceRoom, release: `${name}@${version}` };
  return { name: 'cuda', device, load: (source, how) => loadModel(backend, source, how) };
}

/** On a GPU, the rows of a matrix are padded to whole pieces of 256 inputs. */
function sizeOf(weight: Weight): number {
  return weightBytes(weight.kind === 'matrix' ? { ...weight, columns: Math.ceil(weight.columns / 256) * 256 } : weight);
}
