import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import type { CudaDevice } from '@tokenstep/backend-cuda';
import { TokenstepError } from '@tokenstep/core';
import { Command } from 'commander';
import { version } from '../package.json';
import { describeCpu } from './backend';
import { cudaPackage } from './cuda-package';

export function doctorCommand(): Command {
  return new Command('doctor').description('report what each backend finds on this machine').action(doctor);
}

function doctor(): void {
  const sections = {
    tokenstep: [`${version}, on Node ${process.versions.node}, ${process.platform} ${process.arch}`],
    cpu: unlessUnavailable(reportCpu, 1),
    cuda: unlessUnavailable(reportCuda),
  };
  for (const [name, lines] of Object.entries(sections)) {
    lines.forEach((line, index) => console.log((index === 0 ? name : '').padEnd(11) + line));
  }
}

function unlessUnavailable(describe: () => string[], exitCode?: number): string[] {
  try {
    return describe();
  } catch (error) {
    if (!(error instanceof TokenstepError)) throw error;
    process.exitCode ??= exitCode;
    return [`unavailable: ${error.message}`];
  }
}

function reportCpu(): string[] {
  return [`available: ${describeCpu(cpu())}`, `this processor runs ${supportedIsas().join(', ')}`];
}

function reportCuda(): string[] {
  const { error, driverVersion = '', devices } = cudaPackage().probeCuda();
  return [
    error ? `unavailable: ${error.message}` : `available: the driver supports CUDA ${driverVersion}`,
    ...devices.map(describeGpu),
  ];
}

function describeGpu({ index, name, computeCapability, memoryBytes, bytesPerSecond }: CudaDevice): string {
  const memory = `${(memoryBytes / (1 << 30)).toFixed(1)} GiB at ${(bytesPerSecond / 1e9).toFixed(0)} GB/s`;
  return `device ${index}: ${name}, compute capability ${computeCapability}, ${memory}`;
}
