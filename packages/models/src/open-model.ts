import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import {
  checkChoice,
  checkInteger,
  invalidArgument,
  type LoadOptions,
  type ModelInfo,
  type Tokenizer,
} from '@tokenstep/core';
import { drawBlueprint } from './architectures';
import { unreadable } from './errors';
import { Checkpoint } from './files/checkpoint';
import { FOLDER, readFolderTensors, requireJson } from './files/folder';
import { readGguf } from './files/gguf';
import { expandPath } from './files/paths';
import { isText } from './files/settings';
import { fetchModel } from './hub/fetch-model';
import { buildPlan } from './plan/build-plan';
import { weightBytes, type Plan, type Weight } from './plan/plan';
import type { TokenizerDefinition } from './tokenizer/definition';
import { tokenizerFromFolder } from './tokenizer/from-folder';
import { tokenizerFromGguf } from './tokenizer/from-gguf';
import { createTokenizer } from './tokenizer/tokenizer';

/** A model whose headers have been read and checked, and whose weights are still on disk. */
export interface OpenedModel {
  /** What a backend runs. */
  readonly plan: Plan;
  /** The model's tokenizer, which needs no backend. */
  readonly tokenizer: Tokenizer;
  /** All that is known without reading the weights. */
  readonly info: Omit<ModelInfo, 'fingerprint'>;
  /** {@link ModelInfo.fingerprint}, given the checksum of each of the plan's weights as a backend loaded it. */
  fingerprint(checksums: readonly bigint[]): string;
}

/** The local file or folder of a source, which is downloaded first if it is on the hub and not yet in the cache. */
export async function resolveModel(
  source: string,
  options: Pick<LoadOptions, 'signal' | 'onProgress'> = {},
): Promise<string> {
  if (!isText(source) || source === '')
    throw invalidArgument('source', 'a .gguf file, a model folder or hf:owner/repo', source);
  options.signal?.throwIfAborted();
  return source.startsWith('hf:') ? fetchModel(source, options) : expandPath(source);
}

/** Reads everything of a model but its weights. */
export async function openModel(source: string, options: LoadOptions = {}): Promise<OpenedModel> {
  const { quantize, chatTemplate, contextLength } = options;
  if (quantize !== undefined) checkChoice('quantize', quantize, ['q8_0', 'q4_0']);
  if (chatTemplate !== undefined && !isText(chatTemplate))
    throw invalidArgument('chatTemplate', 'a string', chatTemplate);

  const checkpoint = await readCheckpoint(await resolveModel(source, options));
  const blueprint = await drawBlueprint(checkpoint);
  if (contextLength !== undefined) checkInteger('contextLength', contextLength, 1, blueprint.contextLength);
  const plan = buildPlan(blueprint, quantize);
  const vocabSize = plan.buffers.logits;

  const { kind, path, settings } = checkpoint;
  const definition = kind === 'gguf' ? tokenizerFromGguf(settings) : await tokenizerFromFolder(path, settings);
  const chatTemplates = chatTemplate === undefined ? definition.chatTemplates : { default: chatTemplate };
  return {
    plan,
    tokenizer: createTokenizer({ ...definition, chatTemplates }, vocabSize),
    info: {
      architecture: checkpoint.architecture,
      vocabSize,
      contextLength: contextLength ?? blueprint.contextLength,
      stopTokens: [...new Set(definition.stopTokens)].filter((token) => token < vocabSize).sort((a, b) => a - b),
      ...measure(plan),
    },
    fingerprint: (checksums) => fingerprint(plan, definition, checksums),
  };
}

async function readCheckpoint(path: string): Promise<Checkpoint> {
  const stats = await stat(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  if (stats.isDirectory()) {
    const config = await requireJson(path, FOLDER.config);
    config.allowOnly('quantization_config');
    return new Checkpoint('folder', path, config, await readFolderTensors(path));
  }
  const { metadata, tensors } = await readGguf(path);
  metadata.allowOnly('split.count', 0, 1);
  metadata.allowOnly('prism.hadamard.version');
  return new Checkpoint('gguf', path, metadata, tensors);
}

function measure({ weights, entries }: Plan): Pick<ModelInfo, 'parameters' | 'weightBytes' | 'stepBytes'> {
  const sum = (list: readonly Weight[], size: (weight: Weight) => number): number =>
    list.reduce((total, weight) => total + size(weight), 0);
  const multiplied = entries.main.operations
    .flatMap((operation) => (operation.op === 'matmul' ? operation.products : []))
    .flatMap(({ weight, gate }) => (gate === undefined ? [weights[weight]] : [weights[weight], weights[gate]]));
  return {
    parameters: sum(weights, ({ rows, columns }) => rows * columns),
    weightBytes: sum(weights, weightBytes),
    stepBytes: sum(multiplied, weightBytes),
  };
}

/** Leaves out what does not change a logit or a token: where the files are, and how the model is prompted. */
function fingerprint(
  plan: Plan,
  { pipeline, addedTokens, bos }: TokenizerDefinition,
  checksums: readonly bigint[],
): string {
  const weights = plan.weights.map(({ format, loadAs, rows, columns }, index) => [
    loadAs ?? format,
    rows,
    columns,
    String(checksums[index]),
  ]);
  const described = JSON.stringify([weights, plan.entries, plan.ropeTables, pipeline, addedTokens, bos]);
  return createHash('sha256').update(described).digest('hex').slice(0, 32);
}
