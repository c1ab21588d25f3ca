import type { LoadOptions } from '@tokenstep/core';
import { byteSize, fitsFormat, type WeightFormat } from '../files/tensor';
import type { Matmul, Operation, Plan, Product, Weight, WeightSource } from './plan';
import { entriesWithHead, type PredictionHead } from './prediction-head';

/** What a plan is built from. Using one tensor object twice ties the weights. */
export interface PlanOutline {
  /** They end by writing the buffer `logits`. */
  readonly operations: readonly Operation<WeightSource>[];
  /** As {@link Plan.ropeTables}. */
  readonly ropeTables?: readonly (readonly number[])[];
  /** A head to load. Its weights are numbered last, so the others have the same numbers without it. */
  readonly mtp?: PredictionHead<WeightSource>;
}

/** Numbers an outline's tensors, chooses their formats, and works out the width of each buffer. */
export function buildPlan({ operations, ropeTables = [], mtp }: PlanOutline, quantize: LoadOptions['quantize']): Plan {
  const weights: Weight[] = [];
  const indices = new Map<WeightSource, number>();
  const buffers: Record<string, number> = {};

  function register(tensor: WeightSource, as: Omit<Weight, keyof WeightSource> & Partial<Weight>): number {
    const index = indices.get(tensor) ?? weights.push({ ...tensor, ...as }) - 1;
    indices.set(tensor, index);
    return index;
  }
  const matrix = (tensor: WeightSource, target?: WeightFormat): number =>
    register(tensor, { kind: 'matrix', loadAs: conversion(tensor, target) });
  const vector = (tensor: WeightSource): number =>
    register(tensor, {
      kind: 'vector',
      loadAs: tensor.transform && 'f32',
      rows: 1,
      columns: tensor.rows * tensor.columns,
    });

  // Four bits cost most in the tables that face the vocabulary, so those keep eight. Routers and one-row gates stay.
  const vocabularyFormat = quantize && 'q8_0';
  const scores = [...operations, ...(mtp?.operations ?? [])].flatMap((step) => (step.op === 'route' ? step.input : []));

  function numberProduct(product: Product<WeightSource>, { slabs = 1, choices }: Matmul<WeightSource>): Product {
    const { weight, bias, output } = product;
    const stays = scores.includes(output) || weight.rows === 1;
    const target = output === 'logits' ? vocabularyFormat : stays ? undefined : quantize;
    buffers[output] = (weight.rows / slabs) * (choices === undefined ? slabs : buffers[choices]);
    const gate = product.gate && matrix(product.gate, target);
    return { ...product, gate, weight: matrix(weight, target), bias: bias && vector(bias) };
  }

  function numberOperation(step: Operation<WeightSource>): Operation {
    switch (step.op) {
      case 'embed':
        buffers[step.output] = step.table.columns;
        return { ...step, table: matrix(step.table, step.by === 'token' ? vocabularyFormat : undefined) };
      case 'norm':
        buffers[step.output] = buffers[step.input];
        return { ...step, weight: step.weight && vector(step.weight), bias: step.bias && vector(step.bias) };
      case 'matmul':
        return { ...step, products: step.products.map((product) => numberProduct(product, step)) };
      case 'attention':
        buffers[step.output] = buffers[step.query];
        return step;
      case 'gate':
        buffers[step.output] = buffers[step.input];
        return step;
      case 'concat':
        buffers[step.output] = step.inputs.reduce((width, input) => width + buffers[input], 0);
        return step;
      case 'hadamard':
        buffers[step.output] = buffers[step.input];
        return { ...step, signs: vector(step.signs) };
      case 'route':
        buffers[step.choices] = buffers[step.output] = step.count;
        return step;
      case 'mix':
        buffers[step.output] = buffers[step.input] / buffers[step.weights];
        return step;
      case 'convolve':
        buffers[step.output] = buffers[step.input];
        return { ...step, taps: vector(step.taps) };
      case 'delta':
        buffers[step.output] = buffers[step.input] - 2 * step.keyHeads * step.keySize;
        return { ...step, rate: vector(step.rate), bias: vector(step.bias) };
      case 'hebbian':
        buffers[step.output] = step.decay.columns * buffers[step.value];
        return { ...step, decay: vector(step.decay) };
      case 'delay':
        if (step.input !== undefined && step.output !== undefined) buffers[step.output] = buffers[step.input];
        return step;
      case 'rope':
        return step;
    }
  }

  const main = operations.map(numberOperation);
  if (!mtp) return { weights, buffers, ropeTables, entries: { main: { operations: main, output: 'logits' } } };
  buffers[mtp.input] = buffers[mtp.hidden];
  const head = { ...mtp, operations: mtp.operations.map(numberOperation) };
  return { weights, buffers, ropeTables, entries: entriesWithHead(main, head) };
}

/** A matrix stays as it is unless the target is smaller and its rows are whole blocks of it. */
function conversion({ format, columns }: WeightSource, target?: WeightFormat): WeightFormat | undefined {
  return target && fitsFormat(target, columns) && byteSize(target, columns) < byteSize(format, columns)
    ? target
    : undefined;
}
