import { cpu, type CpuBackend } from '@tokenstep/backend-cpu';
import { crossCheck, TokenstepError, type Backend } from '@tokenstep/core';
import { Option } from 'commander';
import { cudaPackage } from './cuda-package';
import { integer } from './flags';

export interface BackendFlags {
  backend?: 'cpu' | 'cuda';
  threads?: number;
  device?: number;
  check?: boolean;
}

/** Those that choose one device. */
export const deviceOptions = (): Option[] => [
  new Option('--backend <name>', 'where to compute (default: cpu)').choices(['cpu', 'cuda']),
  new Option('--threads <n>', 'threads of the CPU backend (default: every processor allowed)').argParser(integer(1)),
  new Option('--device <n>', 'the GPU of the CUDA backend (default: 0)').argParser(integer(0)),
];

export const backendOptions = (): Option[] => [
  ...deviceOptions(),
  new Option('--check', 'run the CPU beside the GPU, and fail at the first row that differs'),
];

/** The backend that the flags ask for, and a few words on it. */
export function chooseBackend(flags: BackendFlags): { backend: Backend; description: string } {
  const { threads, device, check = false } = flags;
  if (flags.backend !== 'cuda') {
    if (check || device !== undefined)
      throw misplaced(`${check ? '--check' : '--device'} is for a GPU: add --backend cuda.`);
    const backend = cpu({ threads });
    return {
      backend,
      description: `cpu, ${describeCpu(backend)}`,
    };
  }
  if (threads !== undefined && !check) throw misplaced('--threads is for the CPU: leave it out, or add --check.');
  const gpu = cudaPackage().cuda({ device });
  return { backend: check ? crossCheck(gpu, cpu({ threads })) : gpu, description: `cuda, ${gpu.device.name}` };
}

export function describeCpu({ isa, threads }: CpuBackend): string {
  return `${isa}, ${threads} ${threads === 1 ? 'thread' : 'threads'}`;
}

function misplaced(message: string): TokenstepError {
  return new TokenstepError('INVALID_ARGUMENT', message);
}
