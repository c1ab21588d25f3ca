import type { Reductions, Sequence, SequenceOptions, StepOptions, Token } from '@tokenstep/core';
import type { StepWatcher } from './step-watcher';

/** A sequence that tells a watcher of its steps. The `Record` makes a new optional capability an error until it is here. */
export class WatchedSequence implements Sequence, Record<keyof Sequence, unknown> {
  readonly stepGreedy: Sequence['stepGreedy'];
  readonly stepAhead: Sequence['stepAhead'];
  /** A head's steps are drafting, so they are not watched. */
  readonly forkHead: Sequence['forkHead'];
  readonly saveCache: Sequence['saveCache'];
  readonly loadCache: Sequence['loadCache'];

  constructor(
    private readonly inner: Sequence,
    private readonly watcher: StepWatcher,
  ) {
    this.stepGreedy = this.watchChunks(inner.stepGreedy?.bind(inner));
    this.stepAhead = this.watchChunks(inner.stepAhead?.bind(inner));
    this.forkHead = inner.forkHead?.bind(inner);
    this.saveCache = inner.saveCache?.bind(inner);
    this.loadCache = inner.loadCache?.bind(inner);
  }

  get tokens(): readonly Token[] {
    return this.inner.tokens;
  }

  get reusedRows(): number {
    return this.inner.reusedRows;
  }

  step(tokens: ArrayLike<Token>, options: StepOptions = {}): Promise<void> {
    const { inner, watcher } = this;
    // What is not a list of tokens is for the sequence itself to refuse.
    const rows = (tokens as ArrayLike<Token> | undefined)?.length ?? 0;
    return watcher.record(watcher.phaseOf(rows, options), inner.tokens.length + rows, options.onBatch, (onBatch) =>
      inner.step(tokens, { ...options, onBatch }),
    );
  }

  logits(row?: number, into?: Float32Array): Float32Array {
    return this.inner.logits(row, into);
  }

  reductions(row?: number): Reductions {
    return this.inner.reductions(row);
  }

  hidden(layer: number, row?: number): Float32Array {
    return this.inner.hidden(layer, row);
  }

  commit(count?: number): void {
    this.inner.commit(count);
  }

  rewind(length: number): void {
    this.inner.rewind(length);
  }

  fork(options?: SequenceOptions): Sequence {
    return new WatchedSequence(this.inner.fork(options), this.watcher);
  }

  dispose(): void {
    this.inner.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  private watchChunks(stepChunk: Sequence['stepAhead']): Sequence['stepAhead'] {
    const { inner, watcher } = this;
    return (
      stepChunk &&
      ((token, count, options = {}) =>
        watcher.record('decode', inner.tokens.length + count, options.onBatch, (onBatch) =>
          stepChunk(token, count, { ...options, onBatch }),
        ))
    );
  }
}
