// llama.cpp's converter keeps the scale of a whole NVFP4 matrix, or of each of its experts, in a tensor beside it.
import type { Checkpoint, Tensor } from '../../files/checkpoint';
import type { Blueprint, Operations } from '../blueprint';

/** The blueprint, with each product multiplied by the `.scale` tensors that the architecture has not taken itself. */
export function withTensorScales(blueprint: Blueprint, checkpoint: Checkpoint): Blueprint {
  if (checkpoint.kind !== 'gguf') return blueprint;
  // These are for engines that round the activations to 4 or 8 bits with one scale.
  checkpoint.ignore(/\.input_scale$/);
  const untaken = new Set(checkpoint.unusedNames());
  if (![...untaken].some((name) => name.endsWith('.scale'))) return blueprint;

  function scalesOf(matrix: Tensor | undefined, slabs = 1): Tensor | undefined {
    const name = matrix?.name.replace(/\.weight$/, '.scale') ?? '';
    return name.endsWith('.scale') && untaken.has(name) ? checkpoint.tensor(name, slabs) : undefined;
  }
  const scaled = (operations: Blueprint['operations']): Operations =>
    operations.map((operation) => {
      if (operation.op === 'embed' && scalesOf(operation.table))
        checkpoint.refuseTensor(`${operation.table.name}'s scale`);
      if (operation.op !== 'matmul') return operation;
      const products = operation.products.map((product) => ({
        ...product,
        scales: product.scales ?? scalesOf(product.weight, operation.slabs),
        gateScales: product.gateScales ?? scalesOf(product.gate, operation.slabs),
      }));
      return { ...operation, products };
    });
  const { operations, mtp } = blueprint;
  return { ...blueprint, operations: scaled(operations), mtp: mtp && { ...mtp, operations: scaled(mtp.operations) } };
}
