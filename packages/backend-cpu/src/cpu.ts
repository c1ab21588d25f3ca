import { TokenstepError, type Backend } from '@tokenstep/core';
import { checkInteger, checkOptionNames, createCacheBudget } from '@tokenstep/core/authoring';
import { hostMemory, loadModel, withNative } from '@tokenstep/native';
import { name, version } from '../package.json';
import { loadAddon } from './addon';
import type { Isa } from './isa';
import { defaultThreads, MAX_THREADS } from './threads';

/** How to run on the CPU. Neither option changes any result. */
export interface CpuOptions {
  /** The size of the pool. Default: the physical cores that affinity and a container's CPU quota allow. */
  threads?: number;
  /** Forces an instruction set. Default: the variable `TOKENSTEP_ISA`, or else the fastest that the processor has. */
  isa?: Isa;
}

/** The CPU backend. Its models share one pool of threads, which exists while any of them is loaded. */
export interface CpuBackend extends Backend {
  /** The size of the pool. */
  readonly threads: number;
  /** The instruction set in use. */
  readonly isa: Isa;
}

/** The instruction sets that this processor can run, slowest first. */
export function supportedIsas(): Isa[] {
  return [...loadAddon().isas];
}

/** Makes a CPU backend. */
export function cpu(options: CpuOptions = {}): CpuBackend {
  checkOptionNames('cpu', options, { threads: true, isa: true });
  const { threads = defaultThreads() } = options;
  checkInteger('threads', threads, 1, MAX_THREADS);
  const addon = loadAddon();
  const wanted = options.isa ?? process.env.TOKENSTEP_ISA;
  const index = wanted ? addon.isas.findIndex((isa) => isa === wanted) : addon.isas.length - 1;
  if (index < 0) {
    throw new TokenstepError(
      'BACKEND_UNAVAILABLE',
      `${options.isa ? 'isa' : 'TOKENSTEP_ISA'} is '${String(wanted)}', which cannot run here: use one of ${addon.isas.join(', ')}.`,
    );
  }
  const device = addon.createDevice(index, threads);
  const native = {
    device,
    budget: createCacheBudget(hostMemory),
    readMemory: hostMemory,
    release: `${name}@${version}`,
  };
  const load: Backend['load'] = (source, how) => loadModel(native, source, how);
  return withNative({ name: 'cpu', threads, isa: addon.isas[index], load }, native);
}
