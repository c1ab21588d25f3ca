import { log, type Token } from '@tokenstep/core';
import { checkNumber, checkOptionNames } from '@tokenstep/core/authoring';
import type { Candidates } from './candidates';
import { totalMass } from './mass';

/** The settings of Mirostat 2, which steers the surprise of the text towards a target. */
export interface MirostatOptions {
  /** The target, in bits for each token. Default: 5. */
  tau?: number;
  /** How fast it corrects. Default: 0.1. */
  eta?: number;
}

/** Its state, `mu`, is the most surprise that a token may have, in bits. */
export class Mirostat {
  readonly initialState: number;
  private readonly tau: number;
  private readonly eta: number;

  constructor(options: MirostatOptions) {
    checkOptionNames('mirostat', options, { tau: true, eta: true });
    const { tau = 5, eta = 0.1 } = options;
    checkNumber('mirostat.tau', tau, 0);
    checkNumber('mirostat.eta', eta, 0);
    [this.tau, this.eta, this.initialState] = [tau, eta, 2 * tau];
  }

  truncate(candidates: Candidates, mu: number): void {
    const peak = candidates.peak();
    const reach = mu * Math.LN2 - log(totalMass(candidates, peak));
    candidates.keepBetween(peak - Math.max(0, reach) / candidates.scale);
  }

  /** @param candidates - What `truncate` left. A token that is not among them was forced, and teaches nothing. */
  advance(candidates: Candidates, mu: number, token: Token): number {
    const index = candidates.indexOf(token);
    const peak = candidates.peak();
    const nats = (peak - candidates.logits[index]) * candidates.scale + log(totalMass(candidates, peak));
    return Number.isFinite(nats) ? mu - this.eta * (nats / Math.LN2 - this.tau) : mu;
  }
}
