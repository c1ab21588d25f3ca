import { cpu } from '@tokenstep/backend-cpu';
import type { Backend, LoadOptions, Model } from '@tokenstep/core';
import {
  checkInteger,
  checkOptionNames,
  createCacheBudget,
  createModel,
  invalidArgument,
  type Engine,
} from '@tokenstep/core/authoring';
import { openModel, type OpenedModel } from '@tokenstep/models';
import { nativeEngine, variantLoader } from '@tokenstep/native';
import { PartLoader, type LoadedParts } from './driver/load-parts';
import { readRoom } from './driver/memory';
import { Pipeline } from './driver/pipeline';
import { Placing } from './driver/placing';
import { deviceOf } from './local-stage';
import { RemoteAddress, type Remote } from './remote/remote';
import { RemoteStage } from './remote/remote-stage';

/** How to share a model out. No option changes any result. */
export interface SplitOptions {
  /** How many layers each stage gets. Default: GPUs get what they have room for, and the others share the rest by memory. */
  layers?: readonly number[];
  /** Where the output head and any draft head run. Default: the first stage that is in this process, or else `cpu()`. */
  head?: Backend;
  /** How long steps wait for a stage that is lost, and the longest that it may take over one batch. Default: 120,000. */
  deadlineMs?: number;
}

/** What one stage of a loaded model runs. */
export interface StageInfo {
  /** Its backend's name, or its address. */
  readonly name: string;
  /** Its first layer, counted from 0. */
  readonly first: number;
  /** The layer after its last. If that is `first`, it is not used. */
  readonly end: number;
}

/** A model whose layers are on several stages. */
export interface SplitModel extends Model {
  /** One for each stage that `split` was given. */
  readonly stages: readonly StageInfo[];
}

/** A backend that is made of others. */
export interface SplitBackend extends Backend {
  /** The model must be at hand here too, and each remote stage must have been started with it. */
  load(source: string, options?: LoadOptions): Promise<SplitModel>;
}

/**
 * Makes a backend that runs a model's layers on `stages`, in their order. Each is `cpu()`, `cuda()` or `remote(address)`.
 * A connection keeps the process alive, so dispose of a model that has remote stages.
 */
export function split(stages: readonly (Backend | Remote)[], options: SplitOptions = {}): SplitBackend {
  checkOptionNames('split', options, { layers: true, head: true, deadlineMs: true });
  const { layers, deadlineMs = 120_000 } = options;
  const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0;
  if (!isList(stages)) throw invalidArgument('stages', 'an array of cpu(), cuda() and remote(address)', stages);
  if (layers !== undefined && !(isList(layers) && layers.length === stages.length))
    throw invalidArgument('layers', `an array of ${stages.length} numbers, one for each stage`, layers);
  for (const count of layers ?? []) checkInteger('Each of layers', count, 0);
  checkInteger('deadlineMs', deadlineMs, 1, 0x7fff_ffff);
  const counts = layers && [...layers];
  const places = stages.map((stage) =>
    stage instanceof RemoteAddress ? stage : deviceOf('A stage that is not remote(address)', stage as Backend),
  );
  const names = stages.map((stage) => ('address' in stage ? stage.address : stage.name));
  const firstLocal = stages.find((stage): stage is Backend => !(stage instanceof RemoteAddress));
  const head = deviceOf('head', options.head ?? firstLocal ?? cpu());

  async function load(source: string, how: LoadOptions = {}): Promise<SplitModel> {
    const opened = await openModel(source, how);
    const members = places.map((place) =>
      place instanceof RemoteAddress ? new RemoteStage(place, deadlineMs) : place,
    );
    const remotes = members.filter((member) => member instanceof RemoteStage);
    try {
      const parts = await new PartLoader(new Placing(members, head, counts), opened, source, how).load();
      const model = await modelOf(parts, opened, remotes, how);
      return Object.assign(model, { stages: parts.ranges.map((range, index) => ({ name: names[index], ...range })) });
    } catch (error) {
      await Promise.all(remotes.map((stage) => stage.dispose()));
      throw error;
    }
  }
  return { name: 'split', load };
}

async function modelOf(
  parts: LoadedParts,
  opened: OpenedModel,
  remotes: readonly RemoteStage[],
  how: LoadOptions,
): Promise<Model> {
  const { checksums, tenants } = parts;
  const pipeline = new Pipeline(parts);
  try {
    const fingerprint = opened.fingerprint(checksums);
    const info = { ...opened.info, fingerprint, formerFingerprints: opened.formerFingerprints(checksums) };
    const budget = createCacheBudget(() => readRoom(tenants, pipeline));
    await budget.refresh();
    const engine: Engine = {
      ...nativeEngine(pipeline, opened.plan),
      batchRows: pipeline.batchRows,
      // The budget's reading leaves the weights out already.
      residentBytes: 0,
      adapt: variantLoader(pipeline, opened, fingerprint),
      get batchesInFlight() {
        return pipeline.batchesInFlight;
      },
      get cacheLosses() {
        return remotes.reduce((total, { losses }) => total + losses, 0);
      },
      get isRecovering() {
        return remotes.some(({ isRecovering }) => isRecovering);
      },
    };
    return createModel(engine, info, opened.tokenizer, how.scheduler, budget);
  } catch (error) {
    await pipeline.dispose();
    throw error;
  }
}
