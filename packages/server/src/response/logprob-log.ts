import type { Logprob, TokenLogprobs } from '@tokenstep/core';

const ROWS_IN_A_BLOCK = 256;

/**
 * Log-probabilities that wait to be sent, in 12 bytes for each token and alternative. They are kept outside the heap,
 * which the same data as objects would fill.
 */
export class LogprobLog {
  /** Setting it to 0 empties the log, whose memory is then used again. */
  length = 0;
  /** A row is a token, and then its alternatives. Every row has as many as the first. */
  private width = 0;
  private readonly blocks: { readonly tokens: Int32Array; readonly logprobs: Float64Array }[] = [];

  push(entry: TokenLogprobs): void {
    const width = (this.width ||= 1 + entry.top.length);
    const block = Math.floor(this.length / ROWS_IN_A_BLOCK);
    if (block === this.blocks.length) {
      const size = ROWS_IN_A_BLOCK * width;
      this.blocks.push({ tokens: new Int32Array(size), logprobs: new Float64Array(size) });
    }
    const { tokens, logprobs } = this.blocks[block];
    const start = (this.length++ % ROWS_IN_A_BLOCK) * width;
    for (const [column, { token, logprob }] of [entry, ...entry.top].entries()) {
      tokens[start + column] = token;
      logprobs[start + column] = logprob;
    }
  }

  at(index: number): TokenLogprobs {
    const { tokens, logprobs } = this.blocks[Math.floor(index / ROWS_IN_A_BLOCK)];
    const start = (index % ROWS_IN_A_BLOCK) * this.width;
    const cell = (column: number): Logprob => ({ token: tokens[start + column], logprob: logprobs[start + column] });
    return { ...cell(0), top: Array.from({ length: this.width - 1 }, (_, rank) => cell(1 + rank)) };
  }
}

/** A {@link LogprobLog}, or an array. */
export interface LogprobList {
  readonly length: number;
  at(index: number): TokenLogprobs | undefined;
}
