import type { Backend, ModelInfo } from '@tokenstep/core';
import { createCacheBudget, type MemoryReading } from '@tokenstep/core/authoring';
import { callAddon, loadModel, withNative, type Room } from '@tokenstep/native';
import { name, version } from '../package.json';
import { loadAddon } from './addon';
import type { CudaDevice } from './device';
import { probeCuda, type CudaOptions } from './probe';
import { selfChecking } from './self-check';

/** A chunk takes about this long at the memory's peak, which is too short for a reader to notice. */
const CHUNK_SECONDS = 0.04;
const MOST_STEPS_AHEAD = 32;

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
  const readMemory = async (): Promise<MemoryReading> => ({ freeBytes: await freeBytes(), totalBytes });
  const budget = createCacheBudget(readMemory);
  const deviceRoom = async (): Promise<Room['device']> => ({ bytes: await freeBytes() });
  const stepsAhead = ({ stepBytes }: ModelInfo): number =>
    Math.min(MOST_STEPS_AHEAD, Math.floor((CHUNK_SECONDS * device.bytesPerSecond) / stepBytes));
  const backend = { device: native, budget, readMemory, deviceRoom, stepsAhead, release: `${name}@${version}` };
  const load: Backend['load'] = (source, how) => loadModel(backend, source, how);
  return withNative({ name: 'cuda', device, load }, backend);
}
