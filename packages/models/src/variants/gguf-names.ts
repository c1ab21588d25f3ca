import { BERT_TENSORS, BERT_WRAPPER } from '../architectures/bert';
import { GPT2_TENSORS, GPT2_WRAPPER } from '../architectures/gpt2';
import { numbered, USUAL_TENSORS, type NameTable } from '../architectures/parts/names';
import { ROBERTA_WRAPPER } from '../architectures/xlm-roberta';

/** What a model with a head has in front of the names of its body, which the tables leave out. */
const WRAPPERS = [GPT2_WRAPPER, BERT_WRAPPER, ROBERTA_WRAPPER];

/**
 * What GGUF calls a module of a Hugging Face model, such as `blk.3.attn_q` for `model.layers.3.self_attn.q_proj`. Adapters
 * and models meet under these names, whichever kind of file each is. A name that no table has stays as it is.
 */
export function ggufModuleName(module: string): string {
  const wrapper = WRAPPERS.find((prefix) => module.startsWith(prefix)) ?? '';
  // An adapter that was trained on a bare decoder lacks the `model.` that the usual names have.
  const name = module.slice(wrapper.length).replace(/^layers\./, 'model.layers.');
  const index = Number(/\.(\d+)\./.exec(name)?.[1] ?? 0);
  for (const { layer, ...roles } of [USUAL_TENSORS, GPT2_TENSORS, BERT_TENSORS] as NameTable[]) {
    for (const { gguf, folder } of Object.values(roles)) {
      if (name === folder) return gguf;
      if (name === numbered(layer.folder, index) + folder) return numbered(layer.gguf, index) + gguf;
    }
  }
  return name;
}
