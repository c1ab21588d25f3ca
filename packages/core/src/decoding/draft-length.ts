import type { BatchReport } from '../contract/counters';
import { checkInteger } from '../errors';

/** Decides how long each draft of one generation may be. */
export interface DraftPolicy {
  /** The most tokens to draft for the next step. 0 makes it a plain one. */
  next(): number;
  /** A shorter draft than this is dropped. Default: 1. */
  readonly min?: number;
  /** Told of every decode step, plain ones included. */
  observe?(step: DraftOutcome): void;
}

/** What one decode step cost, and what it gave. */
export interface DraftOutcome {
  /** Tokens that were verified. The step had one more row than this. */
  readonly drafted: number;
  /** How many of them were right. */
  readonly accepted: number;
  /** Milliseconds in the drafter. */
  readonly draftMs: number;
  /** Milliseconds in the step. */
  readonly stepMs: number;
  /** The batch that the step ran in, if the sequence reported one. */
  readonly batch?: Pick<BatchReport, 'batchRows' | 'batchSteps'>;
}

/** Drafts of at most `max` tokens, dropped when they are shorter than `min`. */
export function fixedLength(max: number, min = 1): DraftPolicy {
  checkInteger('The longest draft', max, 0);
  checkInteger('The shortest draft', min, 1, Math.max(1, max));
  return { next: () => max, min };
}
