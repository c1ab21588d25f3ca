// What a model's files say of embedding and reranking. A folder says it in the files that sentence-transformers writes.
import { join } from 'node:path';
import { TokenstepError, type Pooling, type RetrievalInfo } from '@tokenstep/core';
import type { Blueprint } from '../architectures/blueprint';
import { invalidModel, unsupportedModel } from '../errors';
import type { Checkpoint } from '../files/checkpoint';
import { FOLDER } from '../files/folder';
import { parseJson, readJson } from '../files/json';
import { readText } from '../files/read';
import { Settings } from '../files/settings';
import { objects } from '../tokenizer/steps';

type Head = NonNullable<Blueprint['head']>;

/** By the numbers that llama.cpp gives them. 0 is no pooling, and 4 is a cross-encoder's. */
const GGUF_POOLINGS: Partial<Record<number, Pooling>> = { 1: 'mean', 2: 'cls', 3: 'last' };

/** By the values of `pooling_mode`, and by the flags that older folders have instead. */
const FOLDER_POOLINGS = new Map<unknown, Pooling>([
  ['mean', 'mean'],
  ['cls', 'cls'],
  ['lasttoken', 'last'],
  ['pooling_mode_mean_tokens', 'mean'],
  ['pooling_mode_cls_token', 'cls'],
  ['pooling_mode_lasttoken', 'last'],
]);

/** The modules that we implement, in the only order in which they may come, with the folders that they are read from. */
const MODULES = [{ name: 'Transformer', folder: '' }, { name: 'Pooling', folder: '1_Pooling' }, { name: 'Normalize' }];

/** Settings of the Transformer module that change its result in ways that we do not implement. */
const UNKNOWN_SETTINGS = ['query_length', 'document_length', 'query_expansion'];
const UNKNOWN_SECTIONS = ['processing_kwargs', 'model_args', 'config_args', 'tokenizer_args'];

/** Undefined for a language model whose files say nothing. */
export async function readRetrieval(
  checkpoint: Checkpoint,
  head: Head,
  contextLength: number,
): Promise<RetrievalInfo | undefined> {
  const plain: RetrievalInfo = { normalize: true, prompts: {}, maxTokens: contextLength, lowercase: false };
  try {
    const said = checkpoint.kind === 'gguf' ? fromGguf(checkpoint, head) : await fromFolder(checkpoint, head);
    if (!said) return head === 'tokens' ? undefined : plain;
    return { ...plain, ...said, maxTokens: Math.min(said.maxTokens ?? Infinity, contextLength) };
  } catch (error) {
    // These files have no part in generation, so they must not keep a language model from loading.
    if (head === 'tokens' && error instanceof TokenstepError) return { ...plain, refusal: error.message };
    throw error;
  }
}

/** A GGUF file keeps only the pooling. As llama.cpp's server does, we normalise its vectors. */
function fromGguf(checkpoint: Checkpoint, head: Head): Partial<RetrievalInfo> | undefined {
  if (head === 'score') return { scores: 'sigmoid' };
  const key = checkpoint.key('pooling_type', '');
  checkpoint.settings.allowOnly(key, 0, 1, 2, 3);
  const pooling = GGUF_POOLINGS[Number(checkpoint.settings.get(key))];
  return pooling && { pooling };
}

async function fromFolder({ path, settings }: Checkpoint, head: Head): Promise<Partial<RetrievalInfo> | undefined> {
  const modules = await readModules(path, head);
  if (!modules && head === 'tokens') return undefined;
  const empty = new Settings(path, {});
  const optional = async (name: string): Promise<Settings> => (await readJson(join(path, name))) ?? empty;
  // Without modules.json, sentence-transformers reads none of its other files.
  const transformer = modules ? await optional(FOLDER.transformerModule) : empty;
  const model = modules ? await optional(FOLDER.sentenceModel) : empty;
  const tokenizer = await optional(FOLDER.tokenizerConfig);
  refuseOtherSettings(transformer, model);
  tokenizer.allowOnly('truncation_side', 'right');

  const common = {
    maxTokens: transformer.count('max_seq_length', tokenizerLimit(tokenizer)),
    lowercase: transformer.flag('do_lower_case', false),
  };
  if (head === 'score') {
    model.allowOnly('default_prompt_name');
    return { ...common, scores: readScores(settings, model) };
  }
  return {
    ...common,
    ...readPrompts(model),
    pooling: modules?.includes('Pooling') ? await readPooling(path) : undefined,
    normalize: modules?.includes('Normalize') ?? true,
  };
}

/** The names of the folder's modules, or undefined if it lists none. */
async function readModules(folder: string, head: Head): Promise<string[] | undefined> {
  const path = join(folder, FOLDER.modules);
  const text = await readText(path);
  if (text === undefined) return undefined;
  const known = head === 'score' ? MODULES.slice(0, 1) : MODULES;
  const remedy = `use a model whose modules are ${known.map(({ name }) => name).join(', then ')}`;
  return objects(parseJson(path, `{"modules":${text}}`), 'modules').map((module, index) => {
    const [type, expected] = [module.text('type'), known.at(index)];
    const isExpected = expected && type.startsWith('sentence_transformers.') && type.endsWith(`.${expected.name}`);
    if (!isExpected) throw unsupportedModel(path, `the module ${type}`, remedy);
    if (expected.folder !== undefined) module.allowOnly('path', expected.folder);
    return expected.name;
  });
}

async function readPooling(folder: string): Promise<Pooling> {
  const config = await readJson(join(folder, FOLDER.pooling));
  if (!config) throw invalidModel(folder, `lists a Pooling module, and has no ${FOLDER.pooling}`);
  config.allowOnly('include_prompt', true);
  const flags = Object.keys(config.values).filter((key) => key.startsWith('pooling_mode_') && config.flag(key, false));
  const modes = [config.get('pooling_mode') ?? flags].flat();
  const pooling = modes.length > 1 ? undefined : FOLDER_POOLINGS.get(modes.at(0) ?? 'mean');
  if (pooling) return pooling;
  const remedy = 'use a model that pools by one of mean, cls and lasttoken';
  throw unsupportedModel(config.path, `the pooling ${JSON.stringify(modes)}`, remedy);
}

function readPrompts(model: Settings): Pick<RetrievalInfo, 'prompts' | 'defaultPrompt'> {
  const listed = model.section('prompts');
  const prompts = Object.fromEntries(Object.keys(listed.values).map((name) => [name, listed.text(name, '')]));
  if (!model.has('default_prompt_name')) return { prompts };
  const defaultPrompt = model.text('default_prompt_name');
  if (!Object.hasOwn(prompts, defaultPrompt)) throw invalidModel(model.path, 'names a default prompt that it lacks');
  return { prompts, defaultPrompt };
}

/** Each version of sentence-transformers has put a cross-encoder's activation somewhere else. */
function readScores(config: Settings, model: Settings): RetrievalInfo['scores'] {
  const oldest = config.text('sbert_ce_default_activation_function', 'torch.nn.Sigmoid');
  const name = model.text('activation_fn', config.section('sentence_transformers').text('activation_fn', oldest));
  if (/^torch\..*\.Identity$/.test(name)) return 'logit';
  if (/^torch\..*\.Sigmoid$/.test(name)) return 'sigmoid';
  throw unsupportedModel(config.path, `the activation ${name}`, 'use a cross-encoder with Identity or Sigmoid');
}

function refuseOtherSettings(transformer: Settings, model: Settings): void {
  transformer.allowOnly('transformer_task', 'feature-extraction', 'sequence-classification');
  for (const key of UNKNOWN_SETTINGS) transformer.allowOnly(key);
  for (const key of UNKNOWN_SECTIONS) {
    if (Object.keys(transformer.section(key).values).length > 0) transformer.allowOnly(key);
  }
  // With this, texts would go through the chat template.
  transformer.section('modality_config').allowOnly('message');
  model.allowOnly('model_type', 'SentenceTransformer', 'CrossEncoder');
  model.allowOnly('truncate_dim');
}

/** A tokenizer without a limit has 1e30 here. */
function tokenizerLimit(tokenizer: Settings): number {
  return Math.min(tokenizer.positive('model_max_length', Number.MAX_SAFE_INTEGER), Number.MAX_SAFE_INTEGER);
}
