import {
  asLayer,
  exp,
  invalidModel,
  log,
  plainFrequencies,
  repeatLayer,
  SettingsByRole,
  summaryMemory,
  TensorsByRole,
  transposed,
  vectorOf,
  type Architecture,
  type Checkpoint,
  type Norm,
  type Operation,
  type Operations,
  type WeightSource,
} from '../kit';

const TENSORS = {
  tokenTable: { gguf: 'embed', folder: 'embed' },
  encoder: { gguf: 'encoder', folder: 'encoder' },
  valueEncoder: { gguf: 'encoder_v', folder: 'encoder_v' },
  decoder: { gguf: 'decoder', folder: 'decoder' },
  output: { gguf: 'lm_head', folder: 'lm_head' },
};

/** A model that was saved after torch.compile has this in front of its names. */
const WRAPPER = '_orig_mod.';

/** The rope's angles, which a model stores although they follow from its sizes. */
const STORED_ANGLES = /^(_orig_mod\.)?attn\.freqs$/;

const SETTINGS = {
  layers: { gguf: 'block_count', folder: 'n_layer' },
  form: { gguf: 'position_encoding', folder: 'position_encoding' },
  slopes: { gguf: 'decay_slopes', folder: 'decay_slopes' },
};

/** BDH, the Dragon Hatchling: every layer has the same three matrices, and a state of fixed size in place of a cache. */
export const bdh: Architecture = async (checkpoint) => {
  const settings = new SettingsByRole(checkpoint, SETTINGS);
  settings.allowOnly('form', 'rotary', 'decay');
  const isRotary = settings.get('form') !== 'decay';
  if (isRotary) settings.allowOnly('slopes');
  checkpoint.ignore(STORED_ANGLES);

  // The sizes come from the tensors' shapes. An encoder is [heads, size, neurons].
  const tensors = new TensorsByRole(checkpoint, TENSORS).unwrap(WRAPPER, 'encoder');
  const table = tensors.weight('tokenTable', undefined, undefined);
  const size = table.columns;
  const storedEncoder = tensors.tensor('encoder', undefined, size, undefined);
  const heads = storedEncoder.rows / size;
  const neurons = storedEncoder.columns;
  if (isRotary && neurons % 2 !== 0) throw invalidModel(checkpoint.path, `has rotary heads of size ${neurons}`);

  const encoder = transposed(storedEncoder, heads);
  const valueEncoder = transposed(tensors.tensor('valueEncoder', heads, size, neurons), heads);
  const decoder = transposed(tensors.tensor('decoder', heads * neurons, size));
  const output = transposed(tensors.tensor('output', size, table.rows));
  // The rotary form never forgets.
  const slopes = isRotary ? Array<number>(heads).fill(0) : readSlopes(checkpoint, settings.key('slopes'), heads);
  const decay = vectorOf(
    'decay',
    slopes.map((slope) => exp(-slope)),
  );

  function norm(input: string, to = input): Norm<WeightSource> {
    return { op: 'norm', kind: 'layer', input, output: to, size, epsilon: 1e-5 };
  }
  function encode(input: string, weight: WeightSource, to: string): Operation<WeightSource> {
    return { op: 'matmul', input, slabs: heads, products: [{ weight, activation: 'relu', output: to }] };
  }
  const rotation: Operations = [
    { op: 'concat', inputs: ['active'], output: 'rotated' },
    { op: 'rope', buffer: 'rotated', table: 0, headSize: neurons, pairs: 'adjacent' },
  ];
  const layer: Operations = [
    encode('hidden', encoder, 'active'),
    ...(isRotary ? rotation : []),
    { op: 'hebbian', key: isRotary ? 'rotated' : 'active', value: 'hidden', decay, output: 'recalled' },
    norm('recalled'),
    encode('recalled', valueEncoder, 'gate'),
    { op: 'gate', input: 'active', gate: 'gate', output: 'active' },
    { op: 'matmul', input: 'active', products: [{ weight: decoder, output: 'update' }] },
    { ...norm('update', 'hidden'), add: true },
    norm('hidden'),
  ];
  const layers = settings.count('layers');
  const memory = await summaryMemory(checkpoint, table.rows);
  const plainLayers = Math.max(0, layers - memory.layers);
  return {
    operations: [
      ...asLayer([{ op: 'embed', table, by: 'token', output: 'hidden' }, norm('hidden')]),
      ...repeatLayer(checkpoint, asLayer(layer), plainLayers),
      ...repeatLayer(checkpoint, asLayer([...memory.operations, ...layer]), layers - plainLayers),
      { op: 'matmul', input: 'hidden', products: [{ weight: output, output: 'logits' }] },
    ],
    ropeTables: isRotary ? [plainFrequencies(65_536, neurons)] : [],
    contextLength: Infinity,
    byteLevel: true,
  };
};

/** How fast each head forgets. Unless the settings list them, head `h` has the slope `2 ^ (-h / heads)`. */
function readSlopes({ settings, path }: Checkpoint, key: string, heads: number): number[] {
  const usual = Array.from({ length: heads }, (_, head) => exp((-log(2) * head) / heads));
  const isSlope = (slope: unknown): slope is number => Number.isFinite(slope) && Number(slope) >= 0;
  const slopes = settings.list(key, isSlope, usual);
  if (slopes.length !== heads) throw invalidModel(path, `has ${slopes.length} ${key} for ${heads} heads`);
  return slopes;
}
