import type { Token } from './token';

/** Which reductions of a row of logits to compute. The arg-max always is. */
export interface ReductionOptions {
  /** How many of the best tokens to list. Default: 1. */
  topK?: number;
  /** Whether to compute the log-sum-exp. */
  logSumExp?: boolean;
  /** Whether to compute the entropy. */
  entropy?: boolean;
}

/** Reductions of one row of logits, with the same bits wherever they were computed. */
export interface Reductions {
  /** The first of `topK`. */
  readonly argMax: Token;
  /** The best tokens, best first. The lower token wins a tie. NaN ranks above every number, so it cannot hide. */
  readonly topK: readonly Candidate[];
  /** Subtract this from a logit to get its log-probability. Present when asked for. */
  readonly logSumExp?: number;
  /** The entropy of the row's distribution, in nats. Present when asked for. */
  readonly entropy?: number;
}

/** A token and its logit. */
export interface Candidate {
  /** The token. */
  readonly token: Token;
  /** Its logit. */
  readonly logit: number;
}
