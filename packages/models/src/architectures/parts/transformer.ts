import { invalidModel } from '../../errors';
import type { Checkpoint, Tensor } from '../../files/checkpoint';
import type { Norm } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Blueprint, Operations } from '../blueprint';
import { Layer, type Shape } from './layer';
import { ropeFrequencies } from './rope';

/** How a family's files depart from Llama's. */
export interface Family {
  /** The sizes that its settings may leave out. */
  readonly defaults?: Partial<Omit<Shape, 'centredNorms'>>;
  /** Whether its safetensors store one less than each norm's weight. llama.cpp's converter adds the one. */
  readonly centredNorms?: boolean;
  /** Whether its layers have experts. If not, a file with experts is refused. */
  readonly hasExperts?: boolean;
  /** How many of the layers that its settings count come last, and belong to a prediction head. Default: 0. */
  readonly headLayers?: number;
  /** The values of `hidden_act` that its layers compute. Default: the names of SiLU. */
  readonly activations?: readonly string[];
}

/** What goes round the layers. */
export interface Surroundings {
  /** Default: one table, as the settings describe it. */
  readonly ropeTables?: Blueprint['ropeTables'];
  /** What a token's row is multiplied by. Default: 1. */
  readonly embedScale?: number;
  /** The buffer that the last norm writes. Default: `normed`. */
  readonly final?: string;
}

/** The frame that Llama made usual: a token table, layers that add to the buffer `hidden`, a norm and an output matrix. */
export class Transformer {
  /** The sizes that the settings give. */
  readonly shape: Shape;

  /** The token table. */
  readonly table: Tensor;
  /** The norm after the last layer. */
  readonly finalNorm: Norm<WeightSource>;
  /** The matrix that gives the logits. */
  readonly output: Tensor;

  /** Reads the settings, and takes the tensors that are outside the layers. */
  constructor(
    private readonly checkpoint: Checkpoint,
    family: Family = {},
  ) {
    const { settings, architecture } = checkpoint;
    settings.allowOnly('hidden_act', ...(family.activations ?? ['silu', 'swish']));
    settings.allowOnly('mlp_bias', false);
    settings.allowOnly('use_sliding_window', false);
    settings.allowOnly(checkpoint.key('attention.causal', 'is_causal'), true);
    if (!family.hasExperts) settings.allowOnly(`${architecture}.expert_count`, 0);
    checkpoint.ignore(/\.rotary_emb\.inv_freq$/);

    this.shape = readShape(checkpoint, family);
    const outside = new Layer(checkpoint, this.shape, 0, checkpoint.pick('', 'model.'));
    this.table = checkpoint.tensor(
      outside.name('token_embd.weight', 'embed_tokens.weight'),
      undefined,
      this.shape.hidden,
    );
    this.finalNorm = outside.norm('output_norm', 'norm');
    this.output = outputHead(checkpoint, this.table);
  }

  /** The whole model, given the operations of a layer. */
  async blueprint(block: (layer: Layer) => Operations, surroundings: Surroundings = {}): Promise<Blueprint> {
    const { checkpoint, shape, table } = this;
    const { embedScale, final = 'normed' } = surroundings;
    const operations: Operations = [{ op: 'embed', table, by: 'token', output: 'hidden', scale: embedScale }];
    for (let index = 0; index < shape.layers; index++) operations.push(...block(new Layer(checkpoint, shape, index)));
    operations.push(
      { ...this.finalNorm, output: final },
      { op: 'matmul', input: final, products: [{ weight: this.output, output: 'logits' }] },
    );
    const ropeTables = surroundings.ropeTables ?? [await ropeFrequencies(checkpoint, shape.headSize)];
    return { operations, ropeTables, contextLength: shape.contextLength };
  }
}

function readShape(checkpoint: Checkpoint, family: Family): Shape {
  const { defaults = {}, centredNorms = false, headLayers = 0 } = family;
  const hidden = checkpoint.count('embedding_length', 'hidden_size', defaults.hidden);
  const heads = checkpoint.count('attention.head_count', 'num_attention_heads', defaults.heads);
  const layers = checkpoint.count('block_count', 'num_hidden_layers', defaults.layers) - headLayers;
  if (layers < 1) throw invalidModel(checkpoint.path, 'has no layers but those of a prediction head');
  const epsilon = checkpoint.key('attention.layer_norm_rms_epsilon', 'rms_norm_eps');
  return {
    layers,
    hidden,
    heads,
    keyHeads: checkpoint.count('attention.head_count_kv', 'num_key_value_heads', defaults.keyHeads ?? heads),
    headSize: checkpoint.count('attention.key_length', 'head_dim', defaults.headSize ?? Math.floor(hidden / heads)),
    epsilon: checkpoint.settings.positive(epsilon, defaults.epsilon ?? 1e-6),
    contextLength: checkpoint.count('context_length', 'max_position_embeddings', defaults.contextLength),
    centredNorms: centredNorms && checkpoint.kind === 'folder',
  };
}

/** The matrix that gives the logits: one of its own, or the token table again. */
export function outputHead(checkpoint: Checkpoint, tokenTable: Tensor): Tensor {
  const name = checkpoint.pick('output.weight', 'lm_head.weight');
  const isTied = checkpoint.settings.flag('tie_word_embeddings', !checkpoint.has(name));
  if (!isTied) return checkpoint.tensor(name, tokenTable.rows, tokenTable.columns);
  checkpoint.ignore(/^lm_head\.weight$/);
  return tokenTable;
}
