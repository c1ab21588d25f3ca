import { NoSuchModelError, type LanguageModelV3, type ProviderV3 } from '@ai-sdk/provider';
import type { Model } from '@tokenstep/core';
import { checkOptionNames } from '@tokenstep/core/authoring';
import { languageModel } from './language-model';
import { MODEL_SETTINGS, type ModelSettings } from './request';

/** What a provider offers. */
export interface TokenstepProviderOptions<Name extends string = string> {
  /** Loaded models, by the names that calls use. They stay yours to dispose of. */
  models: Readonly<Record<Name, Model>>;
  /** For every model. Those given with a name replace these, key by key. */
  settings?: ModelSettings;
}

/** A provider of language models, which a provider registry takes too. */
export interface TokenstepProvider<Name extends string = string> extends ProviderV3 {
  /** The model of that name. It costs nothing to make, so each call may have its own settings. */
  (name: Name, settings?: ModelSettings): LanguageModelV3;
  /** The same as calling the provider. */
  languageModel(name: string, settings?: ModelSettings): LanguageModelV3;
}

/** Makes a provider for `generateText`, `streamText` and all that is built on them. */
export function createTokenstep<Name extends string>(options: TokenstepProviderOptions<Name>): TokenstepProvider<Name> {
  checkOptionNames('createTokenstep', options, { models: true, settings: true });
  checkOptionNames('A model', options.settings ?? {}, MODEL_SETTINGS);
  function provide(name: string, settings: ModelSettings = {}): LanguageModelV3 {
    checkOptionNames('A model', settings, MODEL_SETTINGS);
    if (!Object.hasOwn(options.models, name)) return missing(name, 'languageModel');
    return languageModel(name, options.models[name as Name], { ...options.settings, ...settings });
  }
  return Object.assign(provide, {
    specificationVersion: 'v3' as const,
    languageModel: provide,
    embeddingModel: (name: string) => missing(name, 'embeddingModel'),
    imageModel: (name: string) => missing(name, 'imageModel'),
  });
}

function missing(modelId: string, modelType: NoSuchModelError['modelType']): never {
  throw new NoSuchModelError({ modelId, modelType });
}
