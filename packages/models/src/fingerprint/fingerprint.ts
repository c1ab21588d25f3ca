import { createHash } from 'node:crypto';
import { weightUses, type PlanOutline } from '../plan/build-plan';
import type { Plan } from '../plan/plan';
import type { TokenizerDefinition } from '../tokenizer/definition';

/** A model whose weights a backend has loaded. */
export interface LoadedParts {
  readonly blueprint: PlanOutline;
  readonly plan: Plan;
  readonly tokenizer: TokenizerDefinition;
  /** One for each of the plan's weights. */
  readonly checksums: readonly bigint[];
}

/**
 * Names the weights as they were loaded, the rope's frequencies, which some files store as weights, and the tokenizer.
 * They are hashed as sets, so neither the operations nor their order have any part in it. Nor has a prediction head,
 * which changes no logit.
 */
export function fingerprintOf({ blueprint, plan, tokenizer, checksums }: LoadedParts): string {
  const weights = plan.weights
    .slice(0, weightUses(blueprint.operations).size)
    .map(({ format, loadAs = format, rows, columns }, index) => [loadAs, rows, columns, checksums[index]].join());
  const frequencies = modelRopeTables({ blueprint, plan }).map((table) => table.join());
  return shortHash([asSet(weights), asSet(frequencies), vocabularyOf(tokenizer)]);
}

/** The plan's rope tables, without those of a draft head. */
export function modelRopeTables({ blueprint, plan }: Pick<LoadedParts, 'blueprint' | 'plan'>): Plan['ropeTables'] {
  return plan.ropeTables.slice(0, blueprint.ropeTables?.length ?? 0);
}

export function shortHash(description: unknown): string {
  return createHash('sha256').update(JSON.stringify(description)).digest('hex').slice(0, 32);
}

function asSet(items: readonly string[]): string[] {
  return [...new Set(items)].sort();
}

/** What the files say of the tokens and their merges, without the rules that we derive from them. */
function vocabularyOf({ pipeline, addedTokens, bos }: TokenizerDefinition): unknown[] {
  const added = addedTokens.map(({ token, text }) => [token, text]);
  if ('pieces' in pipeline) return [pipeline.pieces, Object.values(pipeline.order), added, bos];
  const { vocab, merges } = pipeline.model as { vocab: unknown; merges: unknown };
  return [vocab, merges, added, bos];
}
