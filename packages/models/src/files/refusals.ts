import { TokenstepError } from '@tokenstep/core';
import { UnsupportedFeature } from '../errors';

/** A longer list would say no more. */
const MOST_LISTED = 12;

/** All that a model needs and we lack. Reading goes on past each, so that one error can list them all. */
export class Refusals {
  private readonly found = new Map<string, UnsupportedFeature>();
  private isClosed = false;
  private failure?: { error: unknown };

  constructor(private readonly model: string) {}

  get count(): number {
    return this.found.size;
  }

  add(refusal: UnsupportedFeature): void {
    if (this.isClosed) throw refusal;
    if (!this.found.has(refusal.feature)) this.found.set(refusal.feature, refusal);
  }

  /** From now on a refusal is thrown at once, since nobody will look at the list again. */
  close(): void {
    this.isClosed = true;
  }

  /** Runs a step that may fail, and keeps its error for later. */
  async attempt<T>(step: () => T | Promise<T>): Promise<T | undefined> {
    try {
      return await step();
    } catch (error) {
      if (UnsupportedFeature.is(error)) this.add(error);
      else this.failure ??= { error };
      return undefined;
    }
  }

  throwIfRefused(): void {
    const all = [...this.found.values()];
    if (all.length === 1) throw all[0];
    if (all.length > 1) {
      const items = all
        .slice(0, MOST_LISTED)
        .map(({ feature, remedy }, index) => `(${index + 1}) ${feature}: ${remedy}.`);
      if (all.length > MOST_LISTED) items.push(`There are ${all.length - MOST_LISTED} more.`);
      const heading = `${this.model} uses ${all.length} things that are not supported.`;
      throw new TokenstepError('UNSUPPORTED_MODEL', [heading, ...items].join(' '));
    }
  }

  /** A failure after a refusal is most likely its effect, so ask this second. */
  throwIfFailed(): void {
    if (this.failure) throw this.failure.error;
  }
}
