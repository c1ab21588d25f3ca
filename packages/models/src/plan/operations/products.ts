// Matrix products, and the choice of the experts that they use.
import type { Definition } from '../definition';
import * as field from '../fields';
import { factor, KERNEL_LIMITS, MAX_SIZE, type Activation } from './common';

/** Multiplies one input by one or more matrices. */
export interface Matmul<W = number> {
  /** The operation's name. */
  readonly op: 'matmul';
  /** The buffer to read. */
  readonly input: string;
  /** What to make of it. */
  readonly products: readonly Product<W>[];
  /**
   * Says that each matrix is this many equal slabs of rows, such as experts or heads. An output is then a run of
   * segments, each the product with one slab. The input is one segment that all share, or one for each.
   */
  readonly slabs?: number;
  /** The buffer in which a {@link Route} chose the slab of each segment. Default: every slab, in order. */
  readonly choices?: string;
}

/** `activation(weight x + bias)`, or with a gate, `activation(gate x) * (weight x + bias)`. */
export interface Product<W = number> {
  /** A matrix. */
  readonly weight: W;
  /** A vector with an element for each row of `weight`. */
  readonly bias?: W;
  /** A matrix of the same shape as `weight`. */
  readonly gate?: W;
  /** A vector with one element for each slab, by which `weight x` is multiplied. */
  readonly scales?: W;
  /** The same for `gate x`. */
  readonly gateScales?: W;
  /** Default: none. */
  readonly activation?: Activation;
  /** The buffer to write. */
  readonly output: string;
  /** Whether to add to the output, and not replace it. */
  readonly add?: boolean;
}

export const matmul: Definition<Matmul> = {
  fields: {
    input: field.reads,
    products: field.list(
      field.record<Product>('Product', {
        weight: field.matrix,
        bias: field.optional(field.vector),
        gate: field.optional(field.matrix),
        scales: field.optional(field.vector),
        gateScales: field.optional(field.vector),
        activation: field.activation,
        output: field.writes,
        add: field.flag,
      }),
    ),
    slabs: field.optional(field.integer(1, MAX_SIZE), 1),
    choices: field.optional(field.reads),
  },
  // Each output has `segments` segments. They share the input, or it has as many.
  derived: { segments: 'int', sharesInput: 'bool' },
  shape({ input, products, slabs = 1, choices }, plan) {
    if (choices !== undefined) {
      const writer = plan.lastWriter(choices) as Partial<Route> | undefined;
      const isAmongSlabs =
        writer?.op === 'route' && writer.choices === choices && plan.width(writer.input ?? '') === slabs;
      plan.require(isAmongSlabs, "has choices that are not a route's among its slabs");
    }
    const segments = choices === undefined ? slabs : plan.width(choices);
    const sharesInput = plan.matrix(products[0].weight, slabs).columns === plan.width(input);
    const width = products.map((product) => {
      const { name, rows, columns } = plan.matrix(product.weight, slabs);
      const gate = plan.matrix(product.gate ?? product.weight, slabs);
      plan.require(
        columns * (sharesInput ? 1 : segments) === plan.width(input),
        `has an input that ${name} cannot take`,
      );
      plan.require(gate.rows === rows && gate.columns === columns, `has a gate of another shape than ${name}`);
      if (product.bias !== undefined) plan.vector(product.bias, rows);
      for (const scales of [product.scales, product.gateScales]) if (scales !== undefined) plan.vector(scales, slabs);
      return (rows / slabs) * segments;
    });
    return { width, derived: { segments, sharesInput } };
  },
};

/** Chooses the experts with the highest scores, best first and the lower on a tie, and weighs them. */
export interface Route<W = number> {
  /** The operation's name. */
  readonly op: 'route';
  /** The buffer of scores, one for each expert. */
  readonly input: string;
  /** How many to choose, up to 64. */
  readonly count: number;
  /** Whether the weights of the chosen experts sum to 1, or are as they are among all the experts. */
  readonly over: 'chosen' | 'all';
  /** Whether the weights are the scores themselves, as after a sigmoid. Default: they are a softmax of the scores. */
  readonly isLinear?: boolean;
  /** A vector that is added to the scores for the choice, and not for the weights. */
  readonly bias?: W;
  /** How many groups of neighbours the experts form. A group's score is the sum of its best two. Default: 1. */
  readonly groups?: number;
  /** How many groups, the best, the experts are chosen from. Default: 1. */
  readonly chosenGroups?: number;
  /** What the weights are multiplied by. Default: 1. */
  readonly scale?: number;
  /** The buffer to write their numbers in, for {@link Matmul.choices}. */
  readonly choices: string;
  /** The buffer to write their weights in, for {@link Mix.weights}. */
  readonly output: string;
}

export const route: Definition<Route> = {
  fields: {
    input: field.reads,
    count: field.integer(1, KERNEL_LIMITS.choices),
    over: field.choice('chosen', 'all'),
    isLinear: field.flag,
    bias: field.optional(field.vector),
    groups: field.optional(field.integer(1, KERNEL_LIMITS.choices), 1),
    chosenGroups: field.optional(field.integer(1, KERNEL_LIMITS.choices), 1),
    scale: factor,
    choices: field.writes,
    output: field.writes,
  },
  shape({ input, count, bias, groups = 1, chosenGroups = 1 }, plan) {
    const experts = plan.width(input);
    const groupSize = experts / groups;
    plan.require(
      Number.isInteger(groupSize) && (groups === 1 || groupSize > 1),
      'does not have equal groups of experts',
    );
    plan.require(chosenGroups <= groups && count <= chosenGroups * groupSize, 'chooses more experts than there are');
    if (bias !== undefined) plan.vector(bias, experts);
    const most = KERNEL_LIMITS.experts;
    plan.require(
      experts <= most || (bias === undefined && groups === 1),
      `has a bias or groups for over ${most} experts`,
    );
    return { width: count };
  },
};
