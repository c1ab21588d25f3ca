import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { isIndex } from '../../files/settings';
import { Layer, type Shape } from './layer';
import { numbered, USUAL_SETTINGS, USUAL_TENSORS, type NameTable, type SettingRole, type TensorRole } from './names';
import { SettingsByRole } from './settings-by-role';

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
  /** Whether its rows see only earlier ones. A file that says otherwise is refused. Default: true. */
  readonly isCausal?: boolean;
}

/** A transformer's sizes and layers, without the token table and the output matrix that a draft head may lack. */
export class LayerStack<OwnRole extends string = never> {
  /** The model's settings, by role. */
  readonly settings: SettingsByRole<SettingRole>;
  /** The sizes that the settings give. */
  readonly shape: Shape;
  /** The tensors that belong to no layer. Their names have no prefix. */
  readonly outside: Layer<OwnRole>;

  private readonly names: NameTable<TensorRole | OwnRole>;

  /** Reads the settings. */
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
  }

  /** The layer at an index. Its tensors' names begin with the name of `role`. */
  layer(index: number, role: TensorRole | OwnRole = 'layer'): Layer<OwnRole> {
    const prefix = numbered(this.outside.name(role), index);
    return new Layer(this.checkpoint, this.names, prefix, this.settings, this.shape, index);
  }

  /** Every layer, in order. */
  layers(): Layer<OwnRole>[] {
    const layers: Layer<OwnRole>[] = [];
    // The settings alone could ask for any number, so each layer must be seen to exist.
    for (let index = 0; index < this.shape.layers; index++) {
      layers.push(this.layer(index));
      layers[index].rowsOf('attentionNorm');
    }
    return layers;
  }

  private refuseVariants({ activations = ['silu', 'swish'], hasExperts, isCausal = true }: Family<OwnRole>): void {
    const { settings, architecture } = this.checkpoint;
    settings.allowOnly('hidden_act', ...activations);
    settings.allowOnly('mlp_bias', false);
    settings.allowOnly('use_sliding_window', false);
    this.settings.allowOnly('isCausal', isCausal);
    if (!hasExperts) settings.allowOnly(`${architecture}.expert_count`, 0);
  }

  /** A GGUF file may list them for each layer, with 0 for one that has no attention. */
  private mostKeyHeads(): number | undefined {
    if (!Array.isArray(this.settings.get('keyHeads'))) return undefined;
    const byLayer = this.checkpoint.settings.list(this.settings.key('keyHeads'), isIndex);
    return byLayer.reduce((most, count) => Math.max(most, count), 1);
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
      keyHeads: this.mostKeyHeads() ?? settings.count('keyHeads', defaults.keyHeads ?? heads),
      headSize: settings.count('headSize', defaults.headSize ?? Math.floor(hidden / heads)),
      epsilon: settings.positive('epsilon', defaults.epsilon ?? 1e-6),
      contextLength: settings.count('contextLength', defaults.contextLength),
      centredNorms: centredNorms && checkpoint.kind === 'folder',
    };
  }
}

/** How many of the layers that the settings count are a prediction head. A GGUF file counts one, and a folder does not. */
export function countedHeadLayers({ settings, architecture }: Checkpoint): number {
  const key = `${architecture}.nextn_predict_layers`;
  settings.allowOnly(key, 0, 1);
  return settings.get(key) === 1 ? 1 : 0;
}
