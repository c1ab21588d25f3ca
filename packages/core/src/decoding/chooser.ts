import type { ReductionOptions } from '../contract/reductions';
import type { Draw, SampleContext, Sampler } from '../contract/sampler';
import type { Sequence, StepOptions } from '../contract/sequence';
import { checkTokens, type Token } from '../contract/token';
import { checkedBest, greedyToken } from '../numerics/reduce';
import { keepOnly } from '../text/healing';
import type { DecodeStep } from './decoder-types';

/** What a step says of the tokens that may be chosen. */
type Mask = Pick<DecodeStep, 'allowed' | 'banned'>;

export function isMasked({ allowed, banned = [] }: Mask): boolean {
  return allowed !== undefined || banned.length > 0;
}

export const greedy: Sampler<unknown> = {
  sample: greedyToken,
  top: { k: 1, sample: ([best]) => checkedBest(best), draw: () => ({ topK: 1 }) },
};

/** Turns rows into tokens with one sampler, and asks a step for no more than that takes. */
export class Chooser {
  private row?: Float32Array;

  /** @param wanted - The reductions that will be read besides. */
  constructor(
    private readonly sequence: Sequence,
    private readonly vocabSize: number,
    private readonly sampler = greedy,
    private readonly wanted?: ReductionOptions,
  ) {}

  /** Whether the arg-max is always the choice. */
  get isGreedy(): boolean {
    return this.top?.k === 1;
  }

  /** The choice, if it can be described to a backend. */
  draw(context?: SampleContext<unknown>): Draw | undefined {
    return this.isGreedy ? { topK: 1 } : this.top?.draw?.(context);
  }

  /** @param wholeRows - Whether the caller needs every logit, whatever the sampler does. */
  needs(rows: 'last' | 'all', wholeRows = false): StepOptions {
    const { top, wanted } = this;
    return {
      logits: top && !wholeRows ? 'none' : rows,
      reductions: top || wanted ? { ...wanted, rows, topK: Math.max(top?.k ?? 1, wanted?.topK ?? 1) } : undefined,
    };
  }

  /** The token after a committed row. A mask needs the whole row. */
  choose(row: number, context: SampleContext<unknown>, mask: Mask): Token {
    const { sequence, top } = this;
    let token: Token;
    if (top && !isMasked(mask)) {
      token = top.sample(sequence.reductions(row).topK.slice(0, top.k), sequence.tokens, context);
    } else {
      token = this.sampler.sample(this.read(row, mask), sequence.tokens, context);
    }
    return checkTokens([token], this.vocabSize)[0];
  }

  /**
   * The sampler's state after `token`. The row is read again, because `sample` may have used it as scratch. Bans are left
   * out, since a resumed generation does not know them and must reach the same state.
   */
  advance(row: number, token: Token, context: SampleContext<unknown>, { allowed }: Mask): unknown {
    const { state } = context;
    return this.sampler.advance
      ? this.sampler.advance(state, token, this.read(row, { allowed }), this.sequence.tokens, context)
      : state;
  }

  private get top(): Sampler<unknown>['top'] {
    return this.sampler.advance ? undefined : this.sampler.top;
  }

  private read(row: number, { allowed, banned = [] }: Mask): Float32Array {
    const logits = this.sequence.logits(row, (this.row ??= new Float32Array(this.vocabSize)));
    if (allowed) keepOnly(logits, allowed);
    for (const token of banned) logits[token] = -Infinity;
    return logits;
  }
}
