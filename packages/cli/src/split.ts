// The flag --split, and those that go with it.
import { cpu } from '@tokenstep/backend-cpu';
import type { Remote } from '@tokenstep/backend-split';
import { TokenstepError, type Backend } from '@tokenstep/core';
import { InvalidArgumentError, Option } from 'commander';
import type { BackendFlags } from './backend';
import { cudaPackage } from './cuda-package';
import { integer } from './flags';
import { readTextFile } from './input';
import { splitPackage } from './split-package';

/** One stage, as in `cuda:1=20`. */
interface GivenStage {
  readonly place: string;
  readonly layers?: number;
}

export interface SplitFlags {
  split?: GivenStage[];
  stageCa?: string;
  stagePlainText?: boolean;
  stageDeadline?: number;
}

const GPU = /^cuda(?::(\d{1,2}))?$/;

export const splitOptions = (): Option[] => [
  new Option(
    '--split <stages>',
    'run the layers on several of cpu, cuda, cuda:N and host:port, as in cuda,cpu or cuda=20,cpu=12',
  )
    .argParser(parseStages)
    .conflicts(['backend', 'device', 'check']),
  new Option('--stage-ca <file>', "the certificates to trust for the stages' TLS"),
  new Option('--stage-plain-text', 'reach stages on other machines without TLS').conflicts('stageCa'),
  new Option('--stage-deadline <seconds>', 'how long to wait for a stage that is lost (default: 120)').argParser(
    integer(1),
  ),
];

function parseStages(text: string): GivenStage[] {
  const stages = text.split(',').map((item): GivenStage => {
    const [, place, layers] = (/^(cpu|cuda|\S+:\d+)(?:=(\d+))?$/.exec(item.trim()) ?? []) as (string | undefined)[];
    if (place === undefined)
      throw new InvalidArgumentError('Each stage must be cpu, cuda, cuda:N or host:port, with commas between.');
    return { place, layers: layers === undefined ? undefined : Number(layers) };
  });
  if (new Set(stages.map(({ layers }) => layers === undefined)).size === 1) return stages;
  throw new InvalidArgumentError('Give the number of layers for every stage, or for none.');
}

/** The flags of the backend for the output head and for other models: a split's first GPU, or else the CPU. */
export function localFlags(flags: BackendFlags & SplitFlags): BackendFlags {
  const { split, stageCa, stagePlainText, stageDeadline, threads } = flags;
  if (!split && (stageCa ?? stagePlainText ?? stageDeadline) === undefined) return flags;
  if (!split)
    throw new TokenstepError('INVALID_ARGUMENT', 'The flags that begin with --stage are for --split: add that.');
  const gpu = split.find(({ place }) => GPU.test(place));
  return gpu ? { backend: 'cuda', device: gpuNumber(gpu.place) } : { threads };
}

function gpuNumber(place: string): number {
  return Number(GPU.exec(place)?.[1] ?? 0);
}

/** @param local - What {@link localFlags} chose. */
export function splitBackend(given: readonly GivenStage[], flags: BackendFlags & SplitFlags, local: Backend): Backend {
  const { threads, stageCa, stagePlainText: plainText, stageDeadline } = flags;
  const load: Backend['load'] = async (source, options) => {
    const { remote, split } = await splitPackage();
    const ca = stageCa === undefined ? undefined : await readTextFile(stageCa);
    const firstGpu = localFlags(flags).device;
    const stageAt = ({ place }: GivenStage): Backend | Remote => {
      if (place === 'cpu') return firstGpu === undefined ? local : cpu({ threads });
      if (!GPU.test(place)) return remote(place, { ca, plainText });
      return gpuNumber(place) === firstGpu ? local : cudaPackage().cuda({ device: gpuNumber(place) });
    };
    const counts = given.flatMap(({ layers }) => layers ?? []);
    const how = {
      layers: counts.length > 0 ? counts : undefined,
      head: local,
      deadlineMs: stageDeadline && 1000 * stageDeadline,
    };
    return split(given.map(stageAt), how).load(source, options);
  };
  return { name: 'split', load };
}
