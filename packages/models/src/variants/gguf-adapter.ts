import { invalidModel, unsupportedModel } from '../errors';
import { readGguf } from '../files/gguf';
import { pairUp, readFloats, unsupportedChange, type Adapter, type LoraPair } from './adapter';

/** Reads the header of a file that llama.cpp's `convert_lora_to_gguf.py` wrote. */
export async function openGgufAdapter(path: string): Promise<Adapter> {
  const { metadata, tensors } = await readGguf(path);
  if (metadata.get('adapter.type') !== 'lora')
    throw unsupportedModel(
      path,
      'a GGUF file that is not a LoRA adapter',
      'give one that convert_lora_to_gguf.py made',
    );
  const invocation = 'adapter.alora.invocation_tokens';
  if (metadata.has(invocation)) throw unsupportedChange(path, invocation);

  // As in llama.cpp, an alpha of 0 means that the scale is in the matrices already.
  const alpha = metadata.get('adapter.lora.alpha') ? metadata.positive('adapter.lora.alpha') : undefined;
  const halves = pairUp(tensors, (name) => {
    const match = /^(.+)\.weight\.lora_([ab])$/.exec(name);
    return match ? [match[1], match[2] === 'a'] : undefined;
  });
  const pairs = new Map<string, LoraPair>();
  for (const [module, pair] of halves) pairs.set(module, { ...pair, scale: alpha ? alpha / pair.down.shape[0] : 1 });
  return { kind: 'gguf', path, architecture: metadata.text('general.architecture'), pairs };
}

/** The directions of a control vector, by the hidden state that each is added to. */
export async function readControlVector(path: string): Promise<Map<number, Float32Array>> {
  const { tensors } = await readGguf(path);
  const directions = new Map<number, Float32Array>();
  for (const tensor of tensors) {
    const index = /^direction\.(\d+)$/.exec(tensor.name)?.[1];
    if (index === undefined || tensor.shape.length !== 1)
      throw unsupportedModel(path, `the tensor ${tensor.name}`, 'give a control vector, whose tensors are direction.N');
    // llama.cpp counts layers from 0, and adds direction N after layer N.
    directions.set(Number(index) + 1, await readFloats(tensor));
  }
  if (directions.size === 0) throw invalidModel(path, 'has no directions');
  return directions;
}
