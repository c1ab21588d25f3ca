import type { LoadOptions, ModelInfo, Tokenizer } from '@tokenstep/core';
import {
  checkChoice,
  checkInteger,
  checkNumber,
  checkOptionNames,
  invalidArgument,
  LOAD_OPTIONS,
} from '@tokenstep/core/authoring';
import type { Blueprint } from './architectures/blueprint';
import { findDraftHead, findSeparateHead, type FoundHead } from './draft-heads/find';
import { readDraftHead } from './draft-heads/read';
import type { Checkpoint } from './files/checkpoint';
import { readCheckpoint } from './files/read-checkpoint';
import { isText } from './files/settings';
import { FileStamps } from './files/stamps';
import { fingerprintOf } from './fingerprint/fingerprint';
import { formerFingerprintsOf } from './fingerprint/former-fingerprints';
import { buildPlan } from './plan/build-plan';
import type { DraftHead } from './plan/draft-head';
import { hiddenSizes } from './plan/hidden-states';
import { offloadable } from './plan/offloadable';
import { buffersOf } from './plan/operation-fields';
import { stepBytes, type Plan } from './plan/plan';
import { totalWeightBytes } from './plan/weights';
import { resolveModel } from './resolve';
import { readRetrieval } from './retrieval/read-retrieval';
import { readSampling } from './sampling';
import { readSupported } from './support';
import { readTokenizer } from './tokenizer/read-tokenizer';
import { createTokenizer } from './tokenizer/tokenizer';
import { variantReader, type VariantReader } from './variants/read-variant';
import { baseModelOf } from './variants/targets';

/** A model whose headers have been read and checked, and whose weights are still on disk. */
export interface OpenedModel {
  /** What a backend runs. */
  readonly plan: Plan;
  /** The model's tokenizer, which needs no backend. */
  readonly tokenizer: Tokenizer;
  /** The Jinja source of the tokenizer's chat template, if it has one. */
  readonly chatTemplate?: string;
  /** All that is known without reading the weights. */
  readonly info: Omit<ModelInfo, 'fingerprint' | 'formerFingerprints'>;
  /** {@link ModelInfo.fingerprint}, given the checksum of each of the plan's weights as a backend loaded it. */
  fingerprint(checksums: readonly bigint[]): string;
  /** {@link ModelInfo.formerFingerprints}, given the same checksums. */
  formerFingerprints(checksums: readonly bigint[]): string[];
  /** Reads the adapters and the steering of `Engine.adapt`, and fits them to the plan. */
  readonly readVariant: VariantReader;
  /**
   * Rejects with `INVALID_MODEL` if one of the model's files has been replaced, rewritten or removed since it was
   * opened. A backend calls it once it has read the weights, which might otherwise come from two models.
   */
  checkUnchanged(): Promise<void>;
  /** What one of the model's files was when it was opened. It differs once the file is replaced or rewritten. @internal */
  stampOf(path: string): string | undefined;
}

/** Reads everything of a model but its weights. */
export async function openModel(source: string, options: LoadOptions = {}): Promise<OpenedModel> {
  checkOptionNames('load', options, LOAD_OPTIONS);
  const { quantize, chatTemplate, mtp, draftHead, weightBudget, signal, onProgress } = options;
  if (mtp !== undefined && typeof mtp !== 'boolean') throw invalidArgument('mtp', 'true or false', mtp);
  if (draftHead !== undefined && (mtp || !isText(draftHead) || draftHead === ''))
    throw invalidArgument('draftHead', 'a folder, a GGUF file or hf:owner/repo, and given without mtp', draftHead);
  if (weightBudget !== undefined && weightBudget !== Infinity) checkNumber('weightBudget', weightBudget, 1);
  if (quantize !== undefined) checkChoice('quantize', quantize, ['q8_0', 'q4_0']);
  if (chatTemplate !== undefined && !(isText(chatTemplate) && chatTemplate.trim() !== ''))
    throw invalidArgument('chatTemplate', 'the text of a Jinja template, which is not empty', chatTemplate);

  // The head comes first, since it is the smaller download.
  const heads = draftHead === undefined ? {} : await findHead(draftHead, { signal, onProgress });
  const path = await resolveModel(source, { signal, onProgress, check: true });
  const stamps = new FileStamps();
  // A file that changes may also look corrupt, and then the change is the error to give.
  return readModel(path, options, stamps, heads).finally(() => stamps.checkUnchanged());
}

/** A `draftHead` is either the model's own prediction head in a GGUF file, or a head that was trained for it later. */
interface Heads {
  readonly separateHead?: string;
  readonly foundHead?: FoundHead;
}

async function findHead(source: string, options: Pick<LoadOptions, 'signal' | 'onProgress'>): Promise<Heads> {
  const separateHead = await findSeparateHead(source, options);
  return separateHead === undefined ? { foundHead: await findDraftHead(source, options) } : { separateHead };
}

/**
 * What {@link openModel} gives of a model on disk, without the time and the memory that its tokenizer takes.
 *
 * @internal
 */
export async function openPlan(
  path: string,
  options: Pick<LoadOptions, 'quantize' | 'contextLength'> = {},
): Promise<Pick<OpenedModel, 'plan' | 'checkUnchanged' | 'stampOf'> & { contextLength: number }> {
  if (options.quantize !== undefined) checkChoice('quantize', options.quantize, ['q8_0', 'q4_0']);
  const stamps = new FileStamps();
  const { plan, longest } = await readPlan(path, options, stamps, {}).finally(() => stamps.checkUnchanged());
  return { plan, contextLength: longest, ...stamped(stamps) };
}

function stamped(stamps: FileStamps): Pick<OpenedModel, 'checkUnchanged' | 'stampOf'> {
  return { checkUnchanged: () => stamps.checkUnchanged(), stampOf: (file) => stamps.get(file) };
}

interface ReadPlan {
  readonly checkpoint: Checkpoint;
  readonly blueprint: Blueprint;
  readonly draftHead?: DraftHead;
  readonly plan: Plan;
  /** The most tokens in a sequence. */
  readonly longest: number;
}

async function readPlan(
  path: string,
  { quantize, contextLength, mtp }: LoadOptions,
  stamps: FileStamps,
  { separateHead, foundHead }: Heads,
): Promise<ReadPlan> {
  const { checkpoint, blueprint } = await readSupported(
    path,
    (refusals) => readCheckpoint(path, stamps, refusals, separateHead),
    { contextLength, mtp: separateHead !== undefined || mtp },
  );
  if (contextLength !== undefined) checkInteger('contextLength', contextLength, 1, blueprint.contextLength);
  const { head = 'tokens' } = blueprint;
  if (head !== 'none' && !blueprint.operations.some((operation) => buffersOf(operation).written.includes('logits')))
    throw invalidArgument('architecture', "one that writes the buffer 'logits'", checkpoint.architecture);
  const draftHead = foundHead && (await readDraftHead(foundHead, blueprint, stamps));
  const wanted = contextLength ?? blueprint.contextLength;
  const plan = buildPlan({ ...blueprint, draftHead }, { quantize, contextLength: wanted });
  return { checkpoint, blueprint, draftHead, plan, longest: Math.min(wanted, longestText(plan, head)) };
}

async function readModel(path: string, options: LoadOptions, stamps: FileStamps, heads: Heads): Promise<OpenedModel> {
  const { chatTemplate } = options;
  const { checkpoint, blueprint, draftHead, plan, longest } = await readPlan(path, options, stamps, heads);
  const { head = 'tokens' } = blueprint;
  const vocabSize = head === 'tokens' ? plan.buffers.logits : plan.tokenLimit;
  const retrieval = await readRetrieval(checkpoint, head, longest);

  const definition = await readTokenizer(checkpoint, blueprint, vocabSize);
  // A model that has no other use is refused now, if its special tokens are not understood.
  if (head !== 'tokens') definition.framing?.();
  const chatTemplates = chatTemplate === undefined ? definition.chatTemplates : { default: chatTemplate };
  return {
    plan,
    tokenizer: createTokenizer({ ...definition, chatTemplates }, vocabSize),
    chatTemplate: chatTemplates.default,
    info: {
      architecture: checkpoint.architecture,
      vocabSize,
      contextLength: longest,
      stopTokens: [...new Set(definition.stopTokens)].filter((token) => token < vocabSize).sort((a, b) => a - b),
      sampling: await readSampling(checkpoint),
      ...(head !== 'tokens' && { generates: false }),
      ...(retrieval && { retrieval }),
      ...hiddenSizes(plan),
      ...measure(plan),
      ...(draftHead && { draftHead: draftHead.info }),
    },
    fingerprint: (checksums) => fingerprintOf({ blueprint, plan, tokenizer: definition, checksums }),
    formerFingerprints: (checksums) =>
      formerFingerprintsOf({ blueprint, plan, tokenizer: definition, checksums }, checkpoint.architecture),
    readVariant: variantReader(baseModelOf(checkpoint, plan)),
    ...stamped(stamps),
  };
}

/** An encoder takes a text as one chunk, so a batch bounds its length. */
function longestText({ entries, textRows }: Plan, head: Blueprint['head']): number {
  if (!entries.main.isBidirectional) return Infinity;
  if (head !== 'tokens' && textRows !== undefined) return textRows;
  const expected = "causal, or an encoder with no cache and no slabs whose head is 'score' or 'none'";
  throw invalidArgument('architecture', expected, 'bidirectional');
}

function measure(plan: Plan): Pick<ModelInfo, 'parameters' | 'weightBytes' | 'leastWeightBytes' | 'stepBytes'> {
  const { denseBytes, layerBytes } = offloadable(plan);
  return {
    parameters: plan.weights.reduce((total, { rows, columns, contents }) => total + (contents ? 0 : rows * columns), 0),
    weightBytes: totalWeightBytes(plan.weights),
    leastWeightBytes: denseBytes + layerBytes,
    stepBytes: stepBytes(plan),
  };
}
