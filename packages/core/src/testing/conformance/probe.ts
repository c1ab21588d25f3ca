import type { Model } from '../../contract/model';
import type { SequenceOptions } from '../../contract/scheduling';
import type { Sequence } from '../../contract/sequence';
import type { Token } from '../../contract/token';
import { TokenstepError, type ErrorCode } from '../../errors';
import { seededRandom, type Random } from '../random';

/** A rule of the contract, by its wording. */
export type Rules = Record<string, (probe: Probe) => Promise<void>>;

/** What a rule uses to exercise a model. */
export class Probe {
  readonly random: Random;
  private readonly sequences: Sequence[] = [];

  constructor(
    readonly model: Model,
    seed: number,
  ) {
    this.random = seededRandom(seed);
  }

  tokens(count: number): Token[] {
    return Array.from({ length: count }, () => this.random(this.model.info.vocabSize));
  }

  /** Disposes of the sequence when the rule ends. */
  keep(sequence: Sequence): Sequence {
    this.sequences.push(sequence);
    return sequence;
  }

  /** A sequence with `tokens` committed. */
  async sequence(tokens: readonly Token[] = [], options?: SequenceOptions): Promise<Sequence> {
    const sequence = this.keep(this.model.createSequence(options));
    if (tokens.length === 0) return sequence;
    await sequence.step(tokens);
    sequence.commit();
    return sequence;
  }

  /** Checks `logits` against those of a fresh sequence that takes `tokens` in one step. */
  async expectLogits(logits: Float32Array, tokens: readonly Token[], what: string): Promise<void> {
    const fresh = await this.sequence(tokens, { sharePrefix: false });
    check(
      sameBits(logits, fresh.logits()),
      `${what}: the logits differ from a fresh evaluation of ${tokens.length} tokens`,
    );
    fresh.dispose();
  }

  /** Steps and commits one more token, and checks that the sequence is `tokens` and that one. */
  async expectContinues(sequence: Sequence, tokens: readonly Token[], what: string): Promise<void> {
    expectEqual(sequence.tokens, tokens, `${what}: the committed tokens`);
    const longer = [...tokens, ...this.tokens(1)];
    await sequence.step(longer.slice(-1));
    sequence.commit();
    await this.expectLogits(sequence.logits(), longer, what);
  }

  disposeSequences(): void {
    for (const sequence of this.sequences) sequence.dispose();
  }
}

export function check(holds: boolean, failure: string): void {
  if (!holds) throw new Error(failure);
}

export function sameBits(a: Float32Array, b: Float32Array): boolean {
  const [first, second] = [a, b].map(({ buffer, byteOffset, length }) => new Uint32Array(buffer, byteOffset, length));
  return first.length === second.length && first.every((bits, index) => bits === second[index]);
}

export function expectEqual(actual: unknown, expected: unknown, what: string): void {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  check(got === wanted, `${what}: expected ${wanted}, got ${got}`);
}

/** What `action` throws or rejects with, or undefined. */
export async function failureOf(action: () => unknown): Promise<unknown> {
  try {
    await action();
    return undefined;
  } catch (error) {
    return error;
  }
}

export async function expectError(code: ErrorCode, action: () => unknown): Promise<void> {
  const error = await failureOf(action);
  check(
    error instanceof TokenstepError && error.code === code,
    `${String(action)}: expected ${code}, got ${String(error)}`,
  );
}
