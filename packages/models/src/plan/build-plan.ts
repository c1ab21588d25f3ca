import type { LoadOptions } from '@tokenstep/core';
import type { Blueprint } from '../architectures/blueprint';
import type { Tensor } from '../files/checkpoint';
import { byteSize, fitsFormat, type WeightFormat } from '../files/tensor';
import type { Operation, Plan, Product, Weight } from './plan';

/** Numbers a blueprint's tensors, chooses their formats, and works out the width of each buffer. */
export function buildPlan({ operations, ropeTables = [] }: Blueprint, quantize: LoadOptions['quantize']): Plan {
  const weights: Weight[] = [];
  const indices = new Map<Tensor, number>();
  const buffers: Record<string, number> = {};

  function register(tensor: Tensor, kind: Weight['kind'], target?: WeightFormat): number {
    const index = indices.get(tensor) ?? weights.push({ ...tensor, kind, loadAs: conversion(tensor, target) }) - 1;
    indices.set(tensor, index);
    return index;
  }
  const bias = (tensor?: Tensor): number | undefined => tensor && register(tensor, 'vector');

  // Four bits cost most in the tables that face the vocabulary, so those keep eight.
  const vocabularyFormat = quantize && 'q8_0';

  function numberProduct(product: Product<Tensor>): Product {
    const target = product.output === 'logits' ? vocabularyFormat : quantize;
    buffers[product.output] = product.weight.rows;
    const gate = product.gate && register(product.gate, 'matrix', target);
    return { ...product, gate, weight: register(product.weight, 'matrix', target), bias: bias(product.bias) };
  }

  function numberOperation(operation: Operation<Tensor>): Operation {
    switch (operation.op) {
      case 'embed': {
        const target = operation.by === 'token' ? vocabularyFormat : undefined;
        buffers[operation.output] = operation.table.columns;
        return { ...operation, table: register(operation.table, 'matrix', target) };
      }
      case 'norm':
        buffers[operation.output] = buffers[operation.input];
        return { ...operation, weight: register(operation.weight, 'vector'), bias: bias(operation.bias) };
      case 'matmul':
        return { ...operation, products: operation.products.map(numberProduct) };
      case 'attention':
        buffers[operation.output] = buffers[operation.query];
        return operation;
      case 'rope':
        return operation;
    }
  }

  const main = { operations: operations.map(numberOperation), output: 'logits' };
  return { weights, buffers, ropeTables, entries: { main } };
}

/** A matrix stays as it is unless the target is smaller and its rows are whole blocks of it. */
function conversion({ format, columns }: Tensor, target?: WeightFormat): WeightFormat | undefined {
  return target && fitsFormat(target, columns) && byteSize(target, columns) < byteSize(format, columns)
    ? target
    : undefined;
}
