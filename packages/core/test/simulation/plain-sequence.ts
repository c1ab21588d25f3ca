// The contract as lists of tokens, with no cache: what each call must refuse, and what each row must stand for.
import type { ErrorCode, StepOptions } from '@tokenstep/core';

/** A row is the tokens up to it. From `headFrom` on, they are the prediction head's. */
export interface PlainRow {
  readonly history: readonly number[];
  readonly headFrom: number;
  readonly hasLogits: boolean;
  readonly hasReductions: boolean;
}

export class PlainSequence {
  tokens: number[] = [];
  /** Those of the last step. A fork's may not have been computed. */
  rows?: (PlainRow | undefined)[];
  isStepping = false;
  isDisposed = false;
  isAdmitted = false;
  private committed?: number;
  private tip?: PlainRow;
  private headFrom = Infinity;

  get isHead() {
    return this.headFrom < Infinity;
  }

  stepError(rows: number, contextLength: number): ErrorCode | undefined {
    if (this.changeError) return this.changeError;
    if (this.rows && this.committed === undefined) return 'UNCOMMITTED_STEP';
    if (rows === 0) return 'EMPTY_INPUT';
    return this.tokens.length + rows > contextLength ? 'CONTEXT_OVERFLOW' : undefined;
  }

  stepped(tokens: readonly number[], { logits = 'last', reductions }: StepOptions) {
    const covers = (rows: string | undefined, row: number) =>
      rows === 'all' || (rows === 'last' && row === tokens.length - 1);
    this.rows = tokens.map((_, row) => ({
      history: [...this.tokens, ...tokens.slice(0, row + 1)],
      headFrom: this.headFrom,
      hasLogits: covers(logits, row),
      hasReductions: covers(reductions && (reductions.rows ?? 'last'), row),
    }));
    this.committed = undefined;
  }

  commit(count: number): ErrorCode | undefined {
    if (this.changeError) return this.changeError;
    if (!this.rows) return 'ROW_NOT_COMPUTED';
    if (count < (this.committed ?? 0) || count > this.rows.length) return 'INVALID_ARGUMENT';
    if (count > (this.committed ?? 0)) this.tip = this.rows[count - 1];
    if (count > (this.committed ?? 0)) this.tokens = [...(this.tip as PlainRow).history];
    this.committed = count;
  }

  rewind(length: number): ErrorCode | undefined {
    if (this.changeError) return this.changeError;
    if (length > this.tokens.length) return 'INVALID_ARGUMENT';
    if (length < this.tokens.length) this.tip = undefined;
    if (this.isHead) this.headFrom = Math.min(this.headFrom, length);
    this.tokens = this.tokens.slice(0, length);
    this.rows = undefined;
  }

  fork(asHead: boolean, asNewRequest: boolean) {
    const fork = Object.assign(new PlainSequence(), {
      tokens: this.tokens,
      isAdmitted: this.isAdmitted && !asNewRequest,
    });
    fork.headFrom = asHead ? Math.min(this.headFrom, this.tokens.length) : this.headFrom;
    fork.tip = this.tip;
    if (this.tokens.length > 0) [fork.rows, fork.committed] = [[this.tip], 1];
    return fork;
  }

  readError(row: number, part: 'hasLogits' | 'hasReductions'): ErrorCode | undefined {
    if (this.isDisposed) return 'DISPOSED';
    return this.rows?.[row]?.[part] ? undefined : 'ROW_NOT_COMPUTED';
  }

  private get changeError(): ErrorCode | undefined {
    if (this.isDisposed) return 'DISPOSED';
    return this.isStepping ? 'STEP_IN_PROGRESS' : undefined;
  }
}
