import { invalidModel } from '../../errors';
import type { Checkpoint, Tensor } from '../../files/checkpoint';
import { asLayer } from '../../plan/hidden-states';
import type { Norm } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Blueprint, Operations } from '../blueprint';
import { Layer, type Shape } from './layer';
import { numbered, USUAL_SETTINGS, USUAL_TENSORS, type NameTable, type SettingRole, type TensorRole } from './names';
import { ropeFrequencies } from './rope';
import { SettingsByRole } from './settings-by-role';
import type { TensorsByRole } from './tensors-by-role';

/** How a family's files depart from Llama's. */
export interface Family<OwnRole extends string = never> {
  /** The names of the tensors that only it has, and of those that it names otherwise than {@link USUAL_TENSORS}. */
  readonly tensors?: NameTable<OwnRole>;
  /** The names of the settings that it names otherwise than {@link USUAL_SETTINGS}. */
  readonly settings?: Partial<NameTable<SettingRole>>;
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
export class Transformer<OwnRole extends string = never> {
  /** The model's settings, by role. */
  readonly settings: SettingsByRole<SettingRole>;
  /** The sizes that the settings give. */
  readonly shape: Shape;

  /** The token table. */
  readonly table: Tensor;
  /** The norm after the last layer. */
  readonly finalNorm: Norm<WeightSource>;
  /** The matrix that gives the logits. */
  readonly output: Tensor;

  private readonly names: NameTable<TensorRole | OwnRole>;
  /** The tensors that belong to no layer. Their names have no prefix. */
  private readonly outside: Layer<OwnRole>;

  /** Reads the settings, and takes the tensors that are outside the layers. */
  constructor(
    /** The model's files. */
    readonly checkpoint: Checkpoint,
    family: Family<OwnRole> = {},
  ) {
    this.names = { ...USUAL_TENSORS, ...family.tensors } as NameTable<TensorRole | OwnRole>;
    this.settings = new SettingsByRole(checkpoint, { ...USUAL_SETTINGS, ...family.settings });
    this.refuseVariants(family);
    checkpoint.ignore(/\.rotary_emb\.inv_freq$/);
    this.shape = this.readShape(family);

    this.outside = new Layer<OwnRole>(checkpoint, this.names, '', this.settings, this.shape, 0);
    this.table = this.outside.weight('tokenTable', undefined, this.shape.hidden);
    this.finalNorm = this.outside.norm('finalNorm');
    this.output = outputMatrix(this.outside, this.table);
  }

  /** The layer at an index. Its tensors' names begin with the name of `role`. */
  layer(index: number, role: TensorRole | OwnRole = 'layer'): Layer<OwnRole> {
    const prefix = numbered(this.outside.name(role), index);
    return new Layer(this.checkpoint, this.names, prefix, this.settings, this.shape, index);
  }

  /** The whole model, given the operations of a layer. */
  async blueprint(block: (layer: Layer<OwnRole>) => Operations, surroundings: Surroundings = {}): Promise<Blueprint> {
    const { checkpoint, shape, table } = this;
    const { embedScale, final = 'normed' } = surroundings;
    const operations = asLayer([{ op: 'embed', table, by: 'token', output: 'hidden', scale: embedScale }]);
    for (let index = 0; index < shape.layers; index++) operations.push(...asLayer(block(this.layer(index))));
    operations.push(
      { ...this.finalNorm, output: final },
      { op: 'matmul', input: final, products: [{ weight: this.output, output: 'logits' }] },
    );
    const ropeTables = surroundings.ropeTables ?? [await ropeFrequencies(checkpoint, shape.headSize)];
    return { operations, ropeTables, contextLength: shape.contextLength };
  }

  private refuseVariants({ activations = ['silu', 'swish'], hasExperts }: Family<OwnRole>): void {
    const { settings, architecture } = this.checkpoint;
    settings.allowOnly('hidden_act', ...activations);
    settings.allowOnly('mlp_bias', false);
    settings.allowOnly('use_sliding_window', false);
    this.settings.allowOnly('isCausal', true);
    if (!hasExperts) settings.allowOnly(`${architecture}.expert_count`, 0);
  }

  private readShape({ defaults = {}, centredNorms = false, headLayers = 0 }: Family<OwnRole>): Shape {
    const { checkpoint, settings } = this;
    const hidden = settings.count('hidden', defaults.hidden);
    const heads = settings.count('heads', defaults.heads);
    const layers = settings.count('layers', defaults.layers) - headLayers;
    if (layers < 1) throw invalidModel(checkpoint.path, 'has no layers but those of a prediction head');
    return {
      layers,
      hidden,
      heads,
      keyHeads: settings.count('keyHeads', defaults.keyHeads ?? heads),
      headSize: settings.count('headSize', defaults.headSize ?? Math.floor(hidden / heads)),
      epsilon: settings.positive('epsilon', defaults.epsilon ?? 1e-6),
      contextLength: settings.count('contextLength', defaults.contextLength),
      centredNorms: centredNorms && checkpoint.kind === 'folder',
    };
  }
}

/** The matrix that gives the logits: the one of the role `output`, or the token table again if the two are tied. */
export function outputMatrix(tensors: TensorsByRole<'output'>, tokenTable: Tensor): Tensor {
  const isTied = tensors.checkpoint.settings.flag('tie_word_embeddings', !tensors.has('output'));
  if (!isTied) return tensors.weight('output', tokenTable.rows, tokenTable.columns);
  // Some folders store a second copy of a tied table.
  tensors.ignore('output');
  return tokenTable;
}
