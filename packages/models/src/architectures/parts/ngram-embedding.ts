// Qwen4's hashed n-gram table, which its files call a per-layer embedding (PLE).
import { invalidModel } from '../../errors';
import type { Checkpoint, Tensor } from '../../files/checkpoint';
import { isIndex, isText } from '../../files/settings';
import { KERNEL_LIMITS, type Ngram } from '../../plan/operations';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import { Streams } from './streams';
import { someRows } from './views';

/** The most rows in one weight. The published table has 320 million. */
const PIECE_ROWS = 1 << 24;

type Hashing = Pick<Ngram, 'multipliers' | 'sizes' | 'offsets' | 'boundary'>;

/** Adds the rows of the last few tokens to the residual streams, if this layer has a table. */
export async function ngramEmbedding(layer: Layer): Promise<Operations> {
  if (!layer.has('ple_key', 'ple.key_proj')) return [];
  const { checkpoint } = layer;
  const { hidden } = layer.shape;
  const streams = new Streams(layer);
  // A GGUF file has one table, outside the layers. In FP8, it has one scale for all its rows.
  const name = checkpoint.pick('per_layer_token_embd', layer.name('', 'ple.ple_embedding.ngram_embedding'));
  const tables = shardsOf(checkpoint, name).flatMap(inPieces);
  const scale = checkpoint.optional(name + checkpoint.pick('.scale', '.weight_scale'), 1);
  const hashing = checkpoint.kind === 'gguf' ? hashingOfGguf(checkpoint) : await hashingOfFolder(layer);
  const width = hashing.sizes.length * tables[0].columns;
  const norm = (name: string, input: string, output: string): Operations =>
    streams.norm({ gguf: `ple_norm_${name}`, folder: `ple.norm_${name}` }, input, output);
  const tapsShape = checkpoint.pick([streams.width, undefined], [streams.width, 1, undefined]);
  const taps = layer.weight('ple_conv1d', 'ple.conv1d', ...tapsShape);
  const dilation = hashing.multipliers.length;

  const products = [
    layer.linear('ple_key', 'ple.key_proj', streams.width, width, 'ngramKey'),
    layer.linear('ple_value', 'ple.value_proj', hidden, width, 'ngramValue'),
  ];
  return [
    { op: 'ngram', tables, ...hashing, output: 'ngrams' },
    ...(scale ? [{ op: 'scale', input: 'ngrams', weight: scale, output: 'ngrams' } as const] : []),
    { op: 'matmul', input: 'ngrams', products },
    ...norm('key', 'ngramKey', 'ngramKey'),
    ...norm('query', 'hidden', 'normedStreams'),
    { op: 'affinity', query: 'normedStreams', key: 'ngramKey', headSize: hidden, output: 'streamShares' },
    { op: 'spread', input: 'ngramValue', weights: 'streamShares', output: 'ngramUpdate' },
    { op: 'scale', input: 'ngramUpdate', output: 'hidden', add: true },
    ...norm('conv', 'ngramUpdate', 'normedStreams'),
    { op: 'convolve', input: 'normedStreams', taps, dilation, activation: 'silu', output: 'ngramUpdate' },
    { op: 'scale', input: 'ngramUpdate', output: 'hidden', add: true },
  ];
}

/** A folder usually has the table in shards. */
function shardsOf(checkpoint: Checkpoint, stem: string): Tensor[] {
  const shard = (index: number): string => `${stem}.shard_${index}.weight`;
  const names: string[] = [];
  while (checkpoint.has(shard(names.length))) names.push(shard(names.length));
  return (names.length > 0 ? names : [`${stem}.weight`]).map((name) => checkpoint.tensor(name, undefined, undefined));
}

function inPieces(table: Tensor): Tensor[] {
  return Array.from({ length: Math.ceil(table.rows / PIECE_ROWS) }, (_, piece) =>
    someRows(table, piece * PIECE_ROWS, Math.min(PIECE_ROWS, table.rows - piece * PIECE_ROWS)),
  );
}

function hashingOfGguf({ settings, architecture }: Checkpoint): Hashing {
  const key = (name: string): string => `${architecture}.ple.${name}`;
  const isInteger = (value: unknown): value is number | string => isIndex(value) || isText(value);
  // The file has room for the constants of one layer only.
  if (settings.list(key('layers'), isIndex).length > 1) settings.allowOnly(key('layers'));
  return {
    multipliers: settings.list(key('layer_multipliers'), isInteger).map(String),
    sizes: settings.list(key('head_vocab_sizes'), isIndex),
    offsets: settings.list(key('head_offsets'), isIndex),
    boundary: settings.get(key('eos_token_id')) as number,
  };
}

async function hashingOfFolder(layer: Layer): Promise<Hashing> {
  const { checkpoint } = layer;
  const read = (name: string): Promise<bigint[]> =>
    readIntegers(checkpoint, layer.name('', `ple.ple_embedding.${name}`));
  const [boundary] = [
    checkpoint.settings.section('text_config').get('eos_token_id') ?? checkpoint.settings.get('eos_token_id'),
  ].flat();
  if (!isIndex(boundary)) throw invalidModel(checkpoint.path, 'has no eos_token_id, at which its n-grams start afresh');
  return {
    multipliers: (await read('layer_multipliers')).map(String),
    sizes: (await read('ngram_heads_vocab_sizes')).map(Number),
    offsets: (await read('ngram_heads_offsets')).map(Number),
    boundary,
  };
}

async function readIntegers(checkpoint: Checkpoint, name: string): Promise<bigint[]> {
  const { path, offset, type, shape } = checkpoint.stored(name);
  const [length = 0] = shape;
  if (type !== 'i64' || shape.length !== 1 || length > KERNEL_LIMITS.lookBack)
    throw invalidModel(path, `has a ${name} that is not a short list of I64`);
  checkpoint.ignore(new RegExp(`^${name.replaceAll('.', '\\.')}$`));
  const bytes = await checkpoint.files.read(path, offset, 8 * length);
  return Array.from({ length }, (_, index) => bytes.readBigInt64LE(8 * index));
}
