import type { DraftOutcome } from './draft-length';

/** Where a token came from: an accepted draft, the row that rejected one, or a row with no guess after it. */
export type TokenOrigin = 'draft' | 'correction' | 'plain';

/** How speculation went. Tokens that were drafted but never compared, because the text ended, count as rejected. */
export interface SpeculationStatistics {
  /** Tokens that were proposed and verified. */
  readonly drafted: number;
  /** Those that were right. */
  readonly accepted: number;
  /** The rest. */
  readonly rejected: number;
  /** For the first, second, third... token of a draft: how often there was one, and how often it was accepted. */
  readonly byDepth: readonly { readonly drafted: number; readonly accepted: number }[];
  /** Milliseconds in the drafter. */
  readonly draftMs: number;
  /** Milliseconds in steps that had a draft. */
  readonly verifyMs: number;
  /** Why drafting stopped, if the drafter failed. */
  readonly error?: Error;
}

export const NO_SPECULATION: SpeculationStatistics = {
  drafted: 0,
  accepted: 0,
  rejected: 0,
  byDepth: [],
  draftMs: 0,
  verifyMs: 0,
};

export function addOutcome(
  total: SpeculationStatistics,
  { drafted, accepted, draftMs, stepMs }: DraftOutcome,
): SpeculationStatistics {
  return {
    ...total,
    drafted: total.drafted + drafted,
    accepted: total.accepted + accepted,
    rejected: total.rejected + drafted - accepted,
    byDepth: Array.from({ length: Math.max(drafted, total.byDepth.length) }, (_, depth) => ({
      drafted: (total.byDepth.at(depth)?.drafted ?? 0) + Number(depth < drafted),
      accepted: (total.byDepth.at(depth)?.accepted ?? 0) + Number(depth < accepted),
    })),
    draftMs: total.draftMs + draftMs,
    verifyMs: total.verifyMs + (drafted > 0 ? stepMs : 0),
  };
}
