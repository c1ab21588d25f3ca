import type { Candidate, ReductionOptions, Reductions } from '../contract/reductions';
import type { Token } from '../contract/token';
import { checkInteger, TokenstepError } from '../errors';
import { checkOptionNames, type OptionNames } from '../option-names';
import { log } from './elementary';
import { exp32, EXP32_FLOOR } from './exp32';
import { nextAbove } from './next-above';

/** The part of a row's reductions that reads every logit. A backend computes it where the logits are. */
export interface RowScan {
  /** The best tokens, in the order of {@link Reductions.topK}. */
  readonly topK: readonly Candidate[];
  /** The sum of `exp(d)`, where `d` is a logit less the best one. Zero unless asked for. */
  readonly mass: number;
  /** The sum of `exp(d) * d`. Zero unless asked for. */
  readonly moment: number;
}

/** What a {@link RowScan} must hold. */
export interface ScanRequest {
  /** How many tokens to list, from 1 to the vocabulary's size. */
  readonly topK: number;
  /** Whether `mass` and `moment` are needed. */
  readonly sums: boolean;
}

const LANES = 16;
const PIECE = 256;

export const REDUCTION_OPTIONS: OptionNames<ReductionOptions> = { topK: true, logSumExp: true, entropy: true };

/** The reductions of a row of logits, with the bits that a step gives when it is asked for them. */
export function reduce(logits: Float32Array, options: ReductionOptions = {}): Reductions {
  checkOptionNames('reduce', options, REDUCTION_OPTIONS);
  return finishReductions(scanRow(logits, scanRequest(options, logits.length)), options);
}

/** The token with the highest logit, the lowest on a tie. Throws `INVALID_LOGITS` on NaN, or if all are masked. */
export function greedyToken(logits: Float32Array): Token {
  return checkedBest(reduce(logits).topK[0]);
}

/** The token of a row's best candidate. Throws `INVALID_LOGITS` if its logit is NaN or masked. */
export function checkedBest({ token, logit }: Candidate): Token {
  if (logit > -Infinity) return token;
  const message = Number.isNaN(logit)
    ? `The logit of token ${token} is NaN: check the model's weights and any code that changes its logits.`
    : 'Every logit is -Infinity: leave at least one token unmasked.';
  throw new TokenstepError('INVALID_LOGITS', message);
}

export function scanRequest(options: ReductionOptions, vocabSize: number): ScanRequest {
  const { topK = 1, logSumExp = false, entropy = false } = options;
  checkInteger('topK', topK, 1);
  if (vocabSize === 0) throw new TokenstepError('EMPTY_INPUT', 'The row of logits is empty: pass a whole row.');
  return { topK: Math.min(topK, vocabSize), sums: logSumExp || entropy };
}

export function finishReductions({ topK, mass, moment }: RowScan, options: ReductionOptions): Reductions {
  return {
    argMax: topK[0].token,
    topK,
    ...(options.logSumExp && { logSumExp: topK[0].logit + log(mass) }),
    ...(options.entropy && { entropy: log(mass) - moment / mass }),
  };
}

/**
 * The scan of a row, which defines the bits that a device must give. Each piece of 256 logits is summed in 16 float32
 * lanes, and the pieces are added in float64.
 */
export function scanRow(logits: Float32Array, request: ScanRequest): RowScan {
  const topK = bestTokens(logits, request.topK);
  const masses = new Float32Array(LANES);
  const moments = new Float32Array(LANES);
  let mass = 0;
  let moment = 0;
  for (let first = 0; request.sums && first < logits.length; first += PIECE) {
    for (let token = first; token < Math.min(first + PIECE, logits.length); token++) {
      const distance = Math.fround(logits[token] - topK[0].logit);
      const weight = exp32(distance);
      masses[token % LANES] += weight;
      moments[token % LANES] += Math.fround(weight * Math.max(distance, EXP32_FLOOR));
    }
    mass += drainLanes(masses);
    moment += drainLanes(moments);
  }
  return { topK, mass, moment };
}

/** Sums the lanes by adding the upper half to the lower until one is left, and zeroes them. */
function drainLanes(lanes: Float32Array): number {
  for (let half = LANES / 2; half >= 1; half /= 2) {
    for (let lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
  }
  const sum = lanes[0];
  lanes.fill(0);
  return sum;
}

/** Gathers the tokens that beat the last of the best so far, and sorts only when twice `count` have gathered. */
function bestTokens(logits: Float32Array, count: number): Candidate[] {
  let best: Candidate[] = [];
  let bar = NaN; // nothing compares below NaN, so the first tokens all enter
  for (let token = 0; (token = nextAbove(logits, token, logits.length | 0, bar)) < logits.length; token++) {
    best.push({ token, logit: logits[token] });
    if (best.length < 2 * count) continue;
    best = best.sort(byRank).slice(0, count);
    bar = best[count - 1].logit;
  }
  return best.sort(byRank).slice(0, count);
}

function byRank(a: Candidate, b: Candidate): number {
  return Number(Number.isNaN(b.logit)) - Number(Number.isNaN(a.logit)) || b.logit - a.logit || a.token - b.token;
}
