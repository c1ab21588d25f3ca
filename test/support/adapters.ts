import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { seededRandom } from '../../packages/core/src/testing/random';

/** Writes a PEFT folder with random factors of one rank, for modules that are given as `[outputs, inputs]`. */
export function writeAdapter(folder: string, modules: Record<string, [number, number]>, rank: number, seed = 1) {
  const random = seededRandom(seed);
  const header: Record<string, object> = {};
  let floats = 0;
  for (const [module, [outputs, inputs]] of Object.entries(modules)) {
    for (const [half, shape] of Object.entries({ A: [rank, inputs], B: [outputs, rank] })) {
      const data_offsets = [4 * floats, 4 * (floats += shape[0] * shape[1])];
      header[`base_model.model.${module}.lora_${half}.weight`] = { dtype: 'F32', shape, data_offsets };
    }
  }
  const text = Buffer.from(JSON.stringify(header));
  const values = new Float32Array(floats).map(() => (random(2001) - 1000) / 20_000);
  const parts = [BigUint64Array.of(BigInt(text.length)), values].map(({ buffer }) => Buffer.from(buffer));
  writeFileSync(join(folder, 'adapter_model.safetensors'), Buffer.concat([parts[0], text, parts[1]]));
  writeFileSync(join(folder, 'adapter_config.json'), JSON.stringify({ peft_type: 'LORA', lora_alpha: rank }));
  return folder;
}

/** The seven projections of each layer of a Llama. */
export function llamaModules(
  layers: number,
  sizes: { hidden: number; queries: number; keys: number; feedForward: number },
) {
  const { hidden, queries, keys, feedForward } = sizes;
  const shapes: Record<string, [number, number]> = {
    'self_attn.q_proj': [queries, hidden],
    'self_attn.k_proj': [keys, hidden],
    'self_attn.v_proj': [keys, hidden],
    'self_attn.o_proj': [hidden, queries],
    'mlp.gate_proj': [feedForward, hidden],
    'mlp.up_proj': [feedForward, hidden],
    'mlp.down_proj': [hidden, feedForward],
  };
  const inLayer = (layer: number) =>
    Object.entries(shapes).map(([name, shape]) => [`model.layers.${layer}.${name}`, shape] as const);
  return Object.fromEntries(Array.from({ length: layers }, (_, layer) => inLayer(layer)).flat());
}
