import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import { probeCuda, type CudaDevice } from '@tokenstep/backend-cuda';
import { TokenstepError } from '@tokenstep/core';
import { Command } from 'commander';
import { version } from '../package.json';

export function doctorCommand(): Command {
  return new Command('doctor').description('report what each backend finds on this machine').action(doctor);
}

function doctor(): void {
  const sections = {
    tokenstep: [`${version}, on Node ${process.versions.node}, ${process.platform} ${process.arch}`],
    cpu: describeCpu(),
    cuda: describeCuda(),
  };
  for (const [name, lines] of Object.entries(sections)) {
    lines.forEach((line, index) => console.log((index === 0 ? name : '').padEnd(11) + line));
  }
}

function describeCpu(): string[] {
  try {
    const { isa, threads } = cpu();
    return [
      `available: ${isa}, ${threads} ${threads === 1 ? 'thread' : 'threads'}`,
      `this processor runs ${supportedIsas().join(', ')}`,
    ];
  } catch (error) {
    if (!(error instanceof TokenstepError)) throw error;
    process.exitCode = 1;
    return [`unavailable: ${error.message}`];
  }
}

function describeCuda(): string[] {
  const { error, driverVersion = '', devices } = probeCuda();
  return [
    error ? `unavailable: ${error.message}` : `available: the driver supports CUDA ${driverVersion}`,
    ...devices.map(describeGpu),
  ];
}

function describeGpu({ index, name, computeCapability, memoryBytes, bytesPerSecond }: CudaDevice): string {
  const memory = `${(memoryBytes / (1 << 30)).toFixed(1)} GiB at ${(bytesPerSecond / 1e9).toFixed(0)} GB/s`;
  return `device ${index}: ${name}, compute capability ${computeCapability}, ${memory}`;
}
