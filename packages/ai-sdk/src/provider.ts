import { NoSuchModelError } from '@ai-sdk/provider';
import type { Model } from '@tokenstep/core';
import { checkChoice, checkOptionNames } from '@tokenstep/core/authoring';
import { languageModel } from './language-model';
import { MODEL_SETTINGS, type ModelSettings } from './request';
import {
  embeddingModel,
  rerankingModel,
  type EmbeddingSettings,
  type RerankingSettings,
  type TokenstepEmbeddingModel,
  type TokenstepRerankingModel,
} from './retrieval-models';
import type { NamedModel, SpecificationVersion, TokenstepLanguageModel } from './specification';

/** What a provider offers. */
export interface TokenstepProviderOptions<Name extends string = string, Version extends SpecificationVersion = 'v3'> {
  /** Loaded models, by the names that calls use. They stay yours to dispose of. */
  models: Readonly<Record<Name, Model>>;
  /** For every language model. Those given with a name replace these, key by key. */
  settings?: ModelSettings;
  /** `'v4'` is that of version 7 of the AI SDK. Default: `'v3'`, which versions 6 and 7 both take. */
  specificationVersion?: Version;
}

/** A provider of models, which a provider registry takes too. */
export interface TokenstepProvider<Name extends string = string, Version extends SpecificationVersion = 'v3'> {
  /** The language model of that name. It costs nothing to make, so each call may have its own settings. */
  (name: Name, settings?: ModelSettings): TokenstepLanguageModel<Version>;
  /** The version of the specification that its models implement. */
  readonly specificationVersion: Version;
  /** The same as calling the provider. */
  languageModel(name: string, settings?: ModelSettings): TokenstepLanguageModel<Version>;
  /** The model of that name, for the SDK's `embed` and `embedMany`. */
  embeddingModel(name: string, settings?: EmbeddingSettings): TokenstepEmbeddingModel<Version>;
  /** The cross-encoder of that name, for the SDK's `rerank`. */
  rerankingModel(name: string, settings?: RerankingSettings): TokenstepRerankingModel<Version>;
  /** Throws the SDK's `NoSuchModelError`. */
  imageModel(name: string): never;
}

/** Makes a provider for `generateText`, `streamText` and all that is built on them. */
export function createTokenstep<Name extends string, Version extends SpecificationVersion = 'v3'>(
  options: TokenstepProviderOptions<Name, Version>,
): TokenstepProvider<Name, NoInfer<Version>> {
  checkOptionNames('createTokenstep', options, { models: true, settings: true, specificationVersion: true });
  checkOptionNames('A model', options.settings ?? {}, MODEL_SETTINGS);
  const { specificationVersion = 'v3' as Version } = options;
  checkChoice('specificationVersion', specificationVersion, ['v3', 'v4']);

  const named = (modelId: string): NamedModel<Version> => ({ specificationVersion, provider: 'tokenstep', modelId });
  const find = (name: string, modelType: NoSuchModelError['modelType']): Model =>
    Object.hasOwn(options.models, name) ? options.models[name as Name] : missing(name, modelType);

  function provide(name: string, settings: ModelSettings = {}): TokenstepLanguageModel<Version> {
    checkOptionNames('A model', settings, MODEL_SETTINGS);
    return languageModel(named(name), find(name, 'languageModel'), { ...options.settings, ...settings });
  }
  return Object.assign(provide, {
    specificationVersion,
    languageModel: provide,
    embeddingModel: (name: string, settings: EmbeddingSettings = {}) =>
      embeddingModel(named(name), find(name, 'embeddingModel'), settings),
    rerankingModel: (name: string, settings: RerankingSettings = {}) =>
      rerankingModel(named(name), find(name, 'rerankingModel'), settings),
    imageModel: (name: string) => missing(name, 'imageModel'),
  });
}

function missing(modelId: string, modelType: NoSuchModelError['modelType']): never {
  throw new NoSuchModelError({ modelId, modelType });
}
