/** A measurement that has not been renewed in this many steps is forgotten, since load and context change. */
const LIFETIME = 400;
/** What one more row is assumed to add until it is measured. It is hopeful, so that longer steps do get measured. */
const ROW_SHARE = 0.04;

/** What a batch of n rows takes on one model. Kernels work in tiles, so this is a table and not a line. */
export class StepCosts {
  private readonly measured = new Map<number, { ms: number; step: number }>();
  private steps = 0;

  record(rows: number, ms: number): void {
    this.steps++;
    const known = this.known(rows) ?? ms;
    // Noise only ever adds time, so a quick step is believed sooner than a slow one.
    const blended = ms < known ? (known + ms) / 2 : known + (Math.min(ms, 2 * known) - known) / 4;
    this.measured.set(rows, { ms: blended, step: this.steps });
  }

  /**
   * Milliseconds for a batch of `plainRows`, and then with each of 1 to `moreRows` rows added. Undefined until the first
   * of those has been measured.
   */
  estimate(plainRows: number, moreRows: number): number[] | undefined {
    const plain = this.known(plainRows);
    if (plain === undefined) return undefined;
    const costs = [plain];
    for (let more = 1; more <= moreRows; more++)
      costs.push(this.known(plainRows + more) ?? costs[more - 1] + plain * ROW_SHARE);
    // Fewer rows never cost more, which mends an entry that was measured at a bad moment.
    for (let more = moreRows - 1; more >= 0; more--) costs[more] = Math.min(costs[more], costs[more + 1]);
    return costs;
  }

  private known(rows: number): number | undefined {
    const entry = this.measured.get(rows);
    return entry && this.steps - entry.step < LIFETIME ? entry.ms : undefined;
  }
}
