import { TokenstepError, type Candidate, type Token } from '@tokenstep/core';
import { checkedBest, nextAbove } from '@tokenstep/core/authoring';

/** A number that is still under `value` as a float32. */
export function justBelow(value: number): number {
  return value - Math.abs(value) * 1e-6 - 1e-30;
}

/**
 * The tokens still in play: the first `count` of `tokens` and `logits`. It starts as a view of the caller's whole row,
 * which it never writes, and a filter narrows it into arrays of its own, so that later filters read only what is left.
 */
export class Candidates {
  count = 0;
  tokens = new Int32Array();
  logits: Float32Array = new Float32Array();
  /** What the logits are still to be multiplied by. A temperature changes only this, and so costs no pass. */
  scale = 1;
  /** Where a filter writes those that it keeps, before it calls `narrow`. They may be `tokens` and `logits` themselves. */
  keptTokens = new Int32Array();
  keptLogits = new Float32Array();
  private everyToken = new Int32Array();
  private ownRow = new Float32Array();
  private vocabSize = 0;

  viewRow(row: Float32Array): this {
    if (row.length === 0) throw new TokenstepError('EMPTY_INPUT', 'The row of logits is empty: pass a whole row.');
    this.reserve(row.length);
    this.count = this.vocabSize = row.length;
    [this.tokens, this.logits, this.scale] = [this.everyToken, row, 1];
    return this;
  }

  viewBest(best: readonly Candidate[]): this {
    this.reserve(best.length);
    best.forEach(({ token, logit }, index) => ([this.keptTokens[index], this.keptLogits[index]] = [token, logit]));
    this.scale = 1;
    this.narrow(best.length);
    return this;
  }

  narrow(count: number): void {
    [this.tokens, this.logits, this.count] = [this.keptTokens, this.keptLogits, count];
  }

  /** Keeps those whose unscaled logit is from `low` to `high`. */
  keepBetween(low: number, high = Infinity): void {
    const { tokens, logits, count, keptTokens, keptLogits } = this;
    const below = justBelow(low);
    // In CommonJS each use of an import runs a getter, and this loop may go round once for every token.
    const next = nextAbove;
    let kept = 0;
    for (let index = 0; (index = next(logits, index, count, below)) < count; index++) {
      const logit = logits[index];
      if (logit < low || logit > high) continue;
      keptTokens[kept] = tokens[index];
      keptLogits[kept++] = logit;
    }
    this.narrow(kept);
  }

  /** The highest unscaled logit. Throws `INVALID_LOGITS` unless it is finite and none is NaN. */
  peak(): number {
    const { logits, count } = this;
    let peak = -Infinity;
    let index = nextAbove(logits, 0, count, peak);
    for (; index < count; index = nextAbove(logits, index + 1, count, peak)) peak = this.finiteAt(index);
    if (peak === -Infinity) checkedBest({ token: 0, logit: peak });
    return peak;
  }

  /** The logit of a candidate that is not masked. */
  finiteAt(index: number): number {
    const [token, logit] = [this.tokens[index], this.logits[index]];
    if (logit < Infinity) return logit;
    checkedBest({ token, logit });
    throw new TokenstepError(
      'INVALID_LOGITS',
      `The logit of token ${token} is Infinity: to force a token, mask the others.`,
    );
  }

  /** Becomes a whole row that may be written, scaled, with -Infinity for what has been dropped. */
  toRow(): Float32Array {
    if (this.ownRow.length !== this.vocabSize) this.ownRow = new Float32Array(this.vocabSize);
    this.writeTo(this.ownRow);
    this.viewRow(this.ownRow);
    return this.ownRow;
  }

  writeTo(row: Float32Array): void {
    const { tokens, logits, count, scale } = this;
    if (tokens === this.everyToken && scale === 1) {
      if (row !== logits) row.set(logits);
      return;
    }
    if (tokens !== this.everyToken) row.fill(-Infinity);
    for (let index = 0; index < count; index++) row[tokens[index]] = logits[index] * scale;
  }

  indexOf(token: Token): number {
    return this.tokens.subarray(0, this.count).indexOf(token);
  }

  /** Makes `keptTokens` and `keptLogits` hold at least this many. */
  reserve(size: number): void {
    if (size <= this.everyToken.length) return;
    const everyToken = (this.everyToken = new Int32Array(size));
    for (let token = 0; token < size; token++) everyToken[token] = token;
    this.keptTokens = new Int32Array(size);
    this.keptLogits = new Float32Array(size);
  }
}
