import { TokenstepError } from '@tokenstep/core';
import { checkInteger, checkOptionNames } from '@tokenstep/core/authoring';
import { typedError } from '@tokenstep/native';
import { loadAddon } from './addon';
import type { CudaDevice } from './device';

/** Which GPU to run on. It changes no result. */
export interface CudaOptions {
  /** An index among the GPUs that the driver sees. Default: 0. */
  device?: number;
}

/** What {@link probeCuda} found. */
export interface CudaProbe {
  /** Whether {@link cuda} would succeed with the same options. */
  readonly available: boolean;
  /** What it would throw otherwise, which says what to do. */
  readonly error?: TokenstepError;
  /** The newest CUDA that the driver supports, such as `'13.0'`. Absent if the driver cannot be used. */
  readonly driverVersion?: string;
  /** Every GPU that the driver sees. */
  readonly devices: readonly CudaDevice[];
}

const OLDEST_CAPABILITY = 7.5;

/**
 * Looks for a usable GPU, and takes none of its memory. It does not throw when there is none.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { cuda, probeCuda } from '@tokenstep/backend-cuda';
 *
 * const backend = probeCuda().available ? cuda() : cpu();
 * ```
 */
export function probeCuda(options: CudaOptions = {}): CudaProbe {
  checkOptionNames('cuda', options, { device: true });
  const { device = 0 } = options;
  checkInteger('device', device, 0);
  try {
    const { driverVersion: version, devices } = loadAddon().probe();
    const problem = deviceProblem(devices, device);
    const error = problem === undefined ? undefined : new TokenstepError('BACKEND_UNAVAILABLE', problem);
    const driverVersion = `${Math.floor(version / 1000)}.${(version % 1000) / 10}`;
    return { available: !error, error, driverVersion, devices };
  } catch (cause) {
    return { available: false, error: typedError(cause), devices: [] };
  }
}

function deviceProblem(devices: readonly CudaDevice[], index: number): string | undefined {
  const device = devices.at(index);
  if (!device) {
    const choices = devices.map((other) => `${other.index} (${other.name})`).join(', ');
    return `There is no GPU ${index}: set device to one of ${choices}.`;
  }
  if (Number(device.computeCapability) >= OLDEST_CAPABILITY) return undefined;
  return `${device.name} has compute capability ${device.computeCapability}: use a GPU of ${OLDEST_CAPABILITY} or later, or the CPU backend.`;
}
