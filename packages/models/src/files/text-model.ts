// A multimodal folder nests its text model's settings, and puts a prefix on its tensors. These take both away.
import { Settings } from './settings';
import type { StoredTensor } from './tensor';

/** The outer settings win, since they name the architecture and say whether the weights are tied. */
export function textSettings(config: Settings): Settings {
  const outer = Object.entries(config.values).filter(([key]) => config.has(key));
  return config.has('text_config')
    ? new Settings(config.path, { ...config.section('text_config').values, ...Object.fromEntries(outer) })
    : config;
}

export function textTensor(tensor: StoredTensor): StoredTensor {
  return { ...tensor, name: tensor.name.replace(/^(model\.)?language_model\./, '$1') };
}
