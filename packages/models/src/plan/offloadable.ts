import { mapOperation } from './operation-fields';
import type { Plan } from './plan';
import { weightBytes } from './weights';

/** The weights of a plan of which a step needs only a little, and which may therefore stay on disk. */
export interface Offloadable {
  /** Those that are only looked up in, by index. */
  readonly tables: readonly number[];
  /** For each router, the matrices of its experts. */
  readonly experts: readonly (readonly number[])[];
  /** The size of all the other weights. */
  readonly denseBytes: number;
  /** The size of the largest router's experts, all of which one batch may choose. */
  readonly layerBytes: number;
}

/**
 * Sorts a plan's weights by how much of each a step reads.
 *
 * @internal
 */
export function offloadable({ weights, entries }: Plan): Offloadable {
  const tables = new Set<number>();
  const layers: Set<number>[] = [];
  const dense = new Set<number>();
  for (const operation of Object.values(entries).flatMap(({ operations }) => operations)) {
    if (operation.op === 'route') layers.push(new Set());
    const isRouted = operation.op === 'matmul' && operation.choices !== undefined;
    const sparse = isRouted ? layers.at(-1) : ['embed', 'ngram'].includes(operation.op) ? tables : undefined;
    mapOperation(operation, ({ field, value }) => {
      if (field.type !== 'weight') return value;
      const { kind, contents } = weights[value as number];
      return (sparse && kind !== 'vector' && !contents ? sparse : dense).add(value as number);
    });
  }

  const withoutDense = (indices: Set<number>): number[] => [...indices].filter((index) => !dense.has(index));
  const bytesOf = (indices: readonly number[]): number =>
    indices.reduce((total, index) => total + weightBytes(weights[index]), 0);
  const experts = layers.map(withoutDense);
  return {
    tables: withoutDense(tables),
    experts,
    denseBytes: bytesOf([...dense]),
    layerBytes: experts.reduce((most, layer) => Math.max(most, bytesOf(layer)), 0),
  };
}
