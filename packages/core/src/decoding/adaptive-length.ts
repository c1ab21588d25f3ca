import type { Model } from '../contract/model';
import { checkInteger } from '../errors';
import type { DraftOutcome, DraftPolicy } from './draft-length';
import { StepCosts } from './step-costs';

/** How much of the acceptance record survives a step with a draft, and one without. */
const MEMORY = { drafted: 0.9, plain: 0.98 };
/** A longer draft must promise this much more, so that noise does not pass for gain. */
const MARGIN = 1.02;
/** A batch of this many steps is full: it is bound by arithmetic, so a guessed row costs about as much as a sure one. */
const FULL_BATCH_STEPS = 8;
/** A recurrent state's journal holds 16 rows. After a longer step, a rejection has the accepted rows evaluated again. */
const LONGEST_RECURRENT_DRAFT = 15;

/** Kept from one generation to the next, so that each need not measure them again. */
const costsByModel = new WeakMap<Model, StepCosts>();

/**
 * The default policy: the length with the most expected tokens for each millisecond, from the measured acceptance and
 * the measured costs of drafting and of a step. It falls to zero when drafting does not pay, and tries again as that
 * record fades. Guessed rows delay every step of a batch, so the tokens of the others count too, and nothing is drafted
 * in a batch of eight steps or more.
 */
export function adaptiveLength(model: Model, max = 31): DraftPolicy {
  checkInteger('The longest draft', max, 0);
  const costs = costsByModel.get(model) ?? new StepCosts();
  costsByModel.set(model, costs);
  // Sums that fade: tokens accepted, drafts that had a rejection, tokens drafted, and the time that drafting took.
  let [hits, misses, tokens, draftingMs] = [0, 0, 0, 0];
  let isWarm = false;
  let [chosen, longest] = [0, max];
  let batchSteps = 1;

  return {
    next() {
      chosen = 0;
      if (batchSteps >= FULL_BATCH_STEPS) return 0;
      const stepMs = costs.estimate(batchSteps, max);
      if (!stepMs) return 0;
      if (model.cacheUsage().states > 0) longest = Math.min(longest, LONGEST_RECURRENT_DRAFT);
      const acceptance = (hits + 0.7) / (hits + misses + 1);
      const msForToken = draftingMs / (tokens + 0.5);
      let best = { length: 0, speed: batchSteps / stepMs[0] };
      for (let length = 1, reached = 1, expected = batchSteps; length <= longest; length++) {
        expected += reached *= acceptance;
        const speed = expected / (stepMs[length] + length * msForToken);
        if (speed > best.speed * MARGIN) best = { length, speed };
      }
      return (chosen = best.length);
    },
    observe({ drafted, accepted, draftMs, stepMs, batch }: DraftOutcome) {
      batchSteps = batch?.batchSteps ?? 1;
      // A step that was cut into several batches has more rows than the last of them.
      costs.record(Math.max(drafted + 1, batch?.batchRows ?? 0), stepMs);
      // The sums take a while to turn, so a rejection also shortens the very next draft.
      longest = accepted < drafted ? Math.min(max, Math.ceil(0.75 * chosen)) : max;
      const memory = drafted > 0 ? MEMORY.drafted : MEMORY.plain;
      hits = hits * memory + accepted;
      misses = misses * memory + Number(accepted < drafted);
      // The first draft also reads the whole prompt, which no later one does.
      tokens = tokens * memory + (isWarm ? drafted : 0);
      draftingMs = draftingMs * memory + (isWarm ? draftMs : 0);
      isWarm ||= drafted > 0;
    },
  };
}
