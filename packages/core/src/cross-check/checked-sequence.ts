import type { Reductions } from '../contract/reductions';
import type { SequenceOptions } from '../contract/scheduling';
import type { GreedyOptions, Sequence, StepOptions } from '../contract/sequence';
import type { Token } from '../contract/token';
import { TokenstepError } from '../errors';

/** What the sequences of one checked model share. */
export interface Verdict {
  /** Of the two backends. */
  readonly names: string;
  mismatch?: TokenstepError;
}

/** Two sequences in lock step. */
export class CheckedSequence implements Sequence {
  constructor(
    private readonly own: Sequence,
    private readonly reference: Sequence,
    private readonly verdict: Verdict,
    private readonly rowName = 'row',
  ) {}

  get tokens(): readonly Token[] {
    return this.own.tokens;
  }

  get reusedRows(): number {
    return this.own.reusedRows;
  }

  get stepGreedy(): Sequence['stepGreedy'] {
    const [own, reference] = [this.own.stepGreedy, this.reference.stepGreedy];
    if (!own || !reference) return undefined;
    return async (token, count, options: GreedyOptions = {}) => {
      const chosen = await this.both(
        () => own(token, count, options),
        () => reference(token, count, { ...options, onBatch: undefined }),
      );
      for (const row of chosen.keys()) this.compareReductions(row);
      return chosen;
    };
  }

  /** The reference takes the rows that were guessed, as a plain step. */
  get stepAhead(): Sequence['stepAhead'] {
    const own = this.own.stepAhead;
    if (!own) return undefined;
    return async (token, count, options = {}) => {
      if (this.verdict.mismatch) throw this.verdict.mismatch;
      const ahead = await own(token, count, options);
      const reductions = { ...options.reductions, topK: this.own.reductions().topK.length, rows: 'all' } as const;
      await this.both(
        () => Promise.resolve(),
        () => this.reference.step([token, ...ahead], { logits: 'none', reductions, signal: options.signal }),
      );
      for (let row = 0; row <= ahead.length; row++) this.compareReductions(row);
      return ahead;
    };
  }

  get forkHead(): Sequence['forkHead'] {
    const [own, reference] = [this.own.forkHead, this.reference.forkHead];
    return own && reference && (() => new CheckedSequence(own(), reference(), this.verdict, 'draft'));
  }

  async step(tokens: ArrayLike<Token>, options: StepOptions = {}): Promise<void> {
    const { logits: asked = 'last', reductions } = options;
    const reduced = reductions ? (reductions.rows ?? 'last') : 'none';
    const logits = asked === 'none' || reduced === 'all' ? reduced : asked;
    await this.both(
      () => this.own.step(tokens, { ...options, logits }),
      () => this.reference.step(tokens, { ...options, logits, onBatch: undefined }),
    );
    const first = { none: tokens.length, last: tokens.length - 1, all: 0 };
    for (let row = first[logits]; row < tokens.length; row++) {
      this.compareLogits(row);
      if (row >= first[reduced]) this.compareReductions(row);
    }
    const { layers = [], rows: withHidden = 'last' } = options.hidden ?? {};
    for (const layer of layers) {
      for (let row = first[withHidden]; row < tokens.length; row++) this.compareHidden(layer, row);
    }
  }

  logits(row?: number, into?: Float32Array): Float32Array {
    return this.own.logits(row, into);
  }

  reductions(row?: number): Reductions {
    return this.own.reductions(row);
  }

  hidden(layer: number, row?: number): Float32Array {
    return this.own.hidden(layer, row);
  }

  commit(count?: number): void {
    this.own.commit(count);
    this.reference.commit(count);
  }

  rewind(length: number): void {
    this.own.rewind(length);
    this.reference.rewind(length);
  }

  fork(options?: SequenceOptions): Sequence {
    return new CheckedSequence(this.own.fork(options), this.reference.fork(options), this.verdict, this.rowName);
  }

  dispose(): void {
    this.own.dispose();
    this.reference.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** If only one side fails, the other's rows are discarded, so that the two stay alike. */
  private async both<T>(own: () => Promise<T>, reference: () => Promise<T>): Promise<T> {
    if (this.verdict.mismatch) throw this.verdict.mismatch;
    const [ours, theirs] = await Promise.allSettled([own(), reference()]);
    if (ours.status === 'rejected') {
      if (theirs.status === 'fulfilled') this.reference.commit(0);
      throw ours.reason;
    }
    if (theirs.status === 'fulfilled') return ours.value;
    this.own.commit(0);
    throw theirs.reason;
  }

  private compareLogits(row: number): void {
    const [ours, theirs] = [this.own.logits(row), this.reference.logits(row)];
    const token = firstDifference(ours, theirs);
    if (token >= 0) this.fail(row, `the logit of token ${token} is ${ours[token]} and ${theirs[token]}`);
  }

  private compareHidden(layer: number, row: number): void {
    const index = firstDifference(this.own.hidden(layer, row), this.reference.hidden(layer, row));
    if (index >= 0) this.fail(row, `element ${index} of hidden state ${layer} is not the same`);
  }

  private compareReductions(row: number): void {
    const [ours, theirs] = [this.own, this.reference].map((side) => JSON.stringify(side.reductions(row)));
    if (ours !== theirs) this.fail(row, 'its reductions are not the same');
  }

  private fail(row: number, how: string): never {
    throw mismatch(this.verdict, `the ${this.rowName} at position ${this.tokens.length + row}, where ${how}`);
  }
}

/** Processors disagree on the bits of a NaN, and Object.is does not look at them. */
export function firstDifference(ours: Float32Array, theirs: Float32Array): number {
  return ours.findIndex((value, index) => !Object.is(value, theirs[index]));
}

/** The first difference is the verdict on the whole model. */
export function mismatch(verdict: Verdict, where: string): TokenstepError {
  const remedy = 'trust the CPU backend, and report this with the output of "tokenstep doctor"';
  return (verdict.mismatch ??= new TokenstepError(
    'BACKEND_MISMATCH',
    `${verdict.names} differ in ${where}: ${remedy}.`,
  ));
}
