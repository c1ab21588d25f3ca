// The migration of stored sessions and chats. The first release hashed the JSON of a model's operations into its
// fingerprint, so this module rebuilds that text, only to compute that hash.
//
// The text follows the operations as an architecture writes them, down to the order of their keys. If a change to a
// family fails test/stored-sessions.test.ts, undo that change here, as `withoutWindow` does.
import { weightUses } from '../plan/build-plan';
import type { Operation } from '../plan/operations';
import type { WeightSource } from '../plan/weights';
import { modelRopeTables, shortHash, type LoadedParts } from './fingerprint';

/** The fields that held weights, in the order in which those were numbered. */
const WEIGHT_FIELDS = ['table', 'gate', 'weight', 'signs', 'taps', 'rate', 'decay', 'bias'];

export function formerFingerprintsOf(model: LoadedParts, architecture: string): string[] {
  const { operations } = model.blueprint;
  const versions = [operations];
  // The window of a Mistral that calls itself `llama` was not a part of the text.
  const hasWindow = operations.some((operation) => operation.op === 'attention' && operation.window !== undefined);
  if (architecture === 'llama' && hasWindow) versions.push(operations.map(withoutWindow));
  return versions.map((version) => firstReleaseHash(version, model));
}

function withoutWindow(operation: Operation<WeightSource>): Operation<WeightSource> {
  return operation.op === 'attention' ? { ...operation, window: undefined } : operation;
}

function firstReleaseHash(
  operations: readonly Operation<WeightSource>[],
  { blueprint, plan, tokenizer, checksums }: LoadedParts,
): string {
  const oldNumbers = new Map<unknown, number>();
  function numbered(holder: object): object {
    const copy: Record<string, unknown> = { ...holder, endsLayer: undefined };
    for (const key of WEIGHT_FIELDS) {
      const tensor = copy[key];
      if (!(tensor instanceof Object)) continue;
      if (!oldNumbers.has(tensor)) oldNumbers.set(tensor, oldNumbers.size);
      copy[key] = oldNumbers.get(tensor);
    }
    if (Array.isArray(copy.products)) copy.products = copy.products.map(numbered);
    return copy;
  }
  const entries = { main: { operations: operations.map(numbered), output: 'logits' } };

  const weights: unknown[] = [];
  for (const [index, tensor] of [...weightUses(blueprint.operations).keys()].entries()) {
    const { format, loadAs = format, rows, columns } = plan.weights[index];
    weights[oldNumbers.get(tensor) ?? weights.length] = [loadAs, rows, columns, String(checksums[index])];
  }
  return shortHash([
    weights,
    entries,
    modelRopeTables({ blueprint, plan }),
    tokenizer.pipeline,
    tokenizer.addedTokens,
    tokenizer.bos,
  ]);
}
