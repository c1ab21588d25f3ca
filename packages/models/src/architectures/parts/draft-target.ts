import { TokenstepError } from '@tokenstep/core';
import { unsupportedModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { buildPlan } from '../../plan/build-plan';
import { hiddenSizes } from '../../plan/hidden-states';
import type { Norm } from '../../plan/operations';
import type { WeightSource } from '../../plan/weights';
import type { Blueprint, Operations } from '../blueprint';

/** The model that a draft head reads, and borrows its token table and its output matrix from. */
export class DraftTarget {
  /** How many layers the model has. */
  readonly layers: number;
  /** The width of its hidden states. */
  readonly hiddenSize: number;
  /** How many logits it gives. */
  readonly vocabSize: number;
  /** Its operations that write a token's embedding into `hidden`. */
  readonly embedding: Operations;

  private readonly finalBuffer: string;
  private readonly afterFinalNorm: Operations;

  /** @hidden */
  constructor(
    private readonly head: Checkpoint,
    blueprint: Blueprint,
  ) {
    const { operations } = blueprint;
    const plan = buildPlan(blueprint);
    const layerEnds = operations.flatMap(({ endsLayer }, index) => (endsLayer ? index + 1 : []));
    const finalNorm = operations.at(layerEnds.at(-1) ?? operations.length);
    if (finalNorm?.op !== 'norm' || !operations.some(({ op }) => op === 'attention'))
      throw unsupportedModel(
        head.path,
        "a transformer's hidden states",
        'load it with the model that it was trained for',
      );
    ({ layers: this.layers, hiddenSize: this.hiddenSize } = hiddenSizes(plan));
    this.vocabSize = plan.buffers.logits;
    this.embedding = operations.slice(0, layerEnds[0]).filter((each) => each.op !== 'embed' || each.by === 'token');
    this.finalBuffer = finalNorm.output;
    this.afterFinalNorm = operations.slice(operations.lastIndexOf(finalNorm) + 1);
  }

  /** A head's own final norm, and then the model's operations that make `logits` of the result. */
  logitsAfter(finalNorm: Norm<WeightSource>): Operations {
    return [{ ...finalNorm, output: this.finalBuffer }, ...this.afterFinalNorm];
  }

  /** Refuses the head if it has this setting with another value than the model's. */
  checkSetting(key: string, modelValue: number): void {
    const value = this.head.settings.count(key, modelValue);
    if (value !== modelValue) throw this.mismatch(`its ${key} is ${value}, and this model's is ${modelValue}`);
  }

  /** Refuses the head unless these are hidden states of the model, before its last. */
  checkLayers(layers: readonly number[]): void {
    if (layers.length === 0 || layers.some((layer) => layer < 0 || layer >= this.layers))
      throw this.mismatch(`it reads the hidden states [${layers.slice(0, 20).join(', ')}] of ${this.layers} layers`);
  }

  private mismatch(problem: string): TokenstepError {
    const message = `${this.head.path} drafts for another model (${problem}): load it with the one that it was trained for.`;
    return new TokenstepError('MODEL_MISMATCH', message);
  }
}
