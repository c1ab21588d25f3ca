import type { Checkpoint, Tensor } from '../../files/checkpoint';
import { asLayer } from '../../plan/hidden-states';
import type { Norm, Scale } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Blueprint, Operations } from '../blueprint';
import type { Layer } from './layer';
import { LayerStack, type Family } from './layer-stack';
import { readRope, type RopeDefaults, type ScaledRope } from './rope';
import type { TensorsByRole } from './tensors-by-role';

/** What goes round the layers. */
export interface Surroundings {
  /** Each is the angles alone, or a rope whose scale every use of it gets. Default: one, as the settings describe it. */
  readonly ropeTables?: readonly (readonly number[] | ScaledRope)[];
  /** What the settings may leave out of that default rope. */
  readonly rope?: RopeDefaults;
  /** What a token's row is multiplied by. Default: 1. */
  readonly embedScale?: number;
  /** Operations that follow the look-up of the token, and count as a part of it. */
  readonly afterEmbedding?: Operations;
  /** What is done to the logits. Default: nothing. */
  readonly logits?: Pick<Scale, 'factor' | 'cap'>;
  /** The buffer that the last norm writes. Default: `normed`. */
  readonly final?: string;
}

/** The frame that Llama made usual: a token table, layers that add to the buffer `hidden`, a norm and an output matrix. */
export class Transformer<OwnRole extends string = never> extends LayerStack<OwnRole> {
  /** The token table. */
  readonly table: Tensor;
  /** The norm after the last layer. */
  readonly finalNorm: Norm<WeightSource>;
  /** The matrix that gives the logits. */
  readonly output: Tensor;

  /** Reads the settings, and takes the tensors that are outside the layers. */
  constructor(checkpoint: Checkpoint, family: Family<OwnRole> = {}) {
    super(checkpoint, family);
    this.table = this.outside.weight('tokenTable', undefined, this.shape.hidden);
    this.finalNorm = this.outside.norm('finalNorm');
    this.output = outputMatrix(this.outside, this.table);
  }

  /** The whole model, given the operations of a layer. */
  async blueprint(block: (layer: Layer<OwnRole>) => Operations, surroundings: Surroundings = {}): Promise<Blueprint> {
    const { checkpoint, shape, table } = this;
    const { embedScale, afterEmbedding = [], logits, final = 'normed' } = surroundings;
    const operations = asLayer([
      { op: 'embed', table, by: 'token', output: 'hidden', scale: embedScale },
      ...afterEmbedding,
    ]);
    for (let index = 0; index < shape.layers; index++) operations.push(...asLayer(block(this.layer(index))));
    operations.push(
      { ...this.finalNorm, output: final },
      { op: 'matmul', input: final, products: [{ weight: this.output, output: 'logits' }] },
    );
    if (logits) operations.push({ op: 'scale', input: 'logits', output: 'logits', ...logits });
    const ropes = surroundings.ropeTables ?? [await readRope(checkpoint, shape.headSize, surroundings.rope)];
    return {
      operations: withRopeScales(operations, ropes),
      ropeTables: ropes.map((rope) => ('frequencies' in rope ? rope.frequencies : rope)),
      contextLength: shape.contextLength,
    };
  }
}

/** Gives each rotation the scale of its table. */
export function withRopeScales(operations: Operations, ropes: NonNullable<Surroundings['ropeTables']>): Operations {
  return operations.map((operation) => {
    const rope = operation.op === 'rope' ? ropes.at(operation.table) : undefined;
    return rope && 'scale' in rope && rope.scale !== 1 ? { ...operation, scale: rope.scale } : operation;
  });
}

/** The matrix that gives the logits: the one of the role `output`, or the token table again if the two are tied. */
export function outputMatrix(tensors: TensorsByRole<'output'>, tokenTable: Tensor): Tensor {
  const isTied = tensors.checkpoint.settings.flag('tie_word_embeddings', !tensors.has('output'));
  if (!isTied) return tensors.weight('output', tokenTable.rows, tokenTable.columns);
  // Some folders store a second copy of a tied table.
  tensors.ignore('output');
  return tokenTable;
}
