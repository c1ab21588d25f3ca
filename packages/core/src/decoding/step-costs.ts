/** A measurement that has not been renewed in this many steps is forgotten, since load and context change. */
const LIFETIME = 400;
/** What one more row is assumed to add until it is measured. It is hopeful, so that longer steps do get measured. */
const ROW_SHARE = 0.04;

/** What a step of n rows takes on one model. Kernels work in tiles, so this is a table and not a line. */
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

  /** Milliseconds for 1 to `maxRows` rows, or undefined until a plain step has been measured. */
  estimate(maxRows: number): number[] | undefined {
    const plain = this.known(1);
    if (plain === undefined) return undefined;
    const costs = [plain];
    for (let rows = 2; rows <= maxRows; rows++) costs.push(this.known(rows) ?? costs[rows - 2] + plain * ROW_SHARE);
    // Fewer rows never cost more, which mends an entry that was measured at a bad moment.
    for (let index = maxRows - 2; index >= 0; index--) costs[index] = Math.min(costs[index], costs[index + 1]);
    return costs;
  }

  private known(rows: number): number | undefined {
    const entry = this.measured.get(rows);
    return entry && this.steps - entry.step < LIFETIME ? entry.ms : undefined;
  }
}
