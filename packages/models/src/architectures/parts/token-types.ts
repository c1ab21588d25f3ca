import { TOKEN_TYPES } from '@tokenstep/core/authoring';
import type { WrittenOperation } from '../../plan/hidden-states';
import type { Blueprint } from '../blueprint';
import type { TensorsByRole } from './tensors-by-role';
import { transposed } from './views';

/**
 * Adds to `hidden` the row of a table that each token's type chooses. It gives that operation, and the `inputs` that the
 * blueprint must have. A type comes as a row of zeros with a single one, so its product with the table is an exact look-up.
 */
export function tokenTypes<Role extends string>(
  tensors: TensorsByRole<Role>,
  role: Role,
  hidden: number,
): { operation: WrittenOperation; inputs: Blueprint['inputs'] } {
  // A GGUF file stores a table of one row as a vector.
  const isVector = tensors.checkpoint.shapeOf(`${tensors.name(role)}.weight`).length === 1;
  const table = isVector ? tensors.weight(role, hidden) : tensors.weight(role, undefined, hidden);
  const products = [{ weight: transposed(table), output: 'hidden', add: true }];
  return { operation: { op: 'matmul', input: TOKEN_TYPES, products }, inputs: { [TOKEN_TYPES]: table.rows } };
}
