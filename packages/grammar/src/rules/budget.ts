import { TokenstepError } from '@tokenstep/core';

/** Bounds one measure of a grammar. Grammars may come from clients, and are compiled on the event loop. */
export class Budget {
  private spent = 0;

  constructor(
    private readonly limit: number,
    private readonly unit: string,
  ) {}

  spend(amount = 1): void {
    if ((this.spent += amount) > this.limit) throw tooLarge(`${this.limit} ${this.unit}`);
  }
}

/** How far groups, and the combinations of a schema, may nest. */
const MAX_DEPTH = 64;

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw tooLarge(`${MAX_DEPTH} levels of nesting`);
}

function tooLarge(limit: string): TokenstepError {
  return new TokenstepError('INVALID_GRAMMAR', `The grammar needs more than ${limit}: make it simpler.`);
}
