import { rowsOf, type Chunk } from './engine';

/** Prefills may make a batch with decodes in it take this many times as long as the decodes alone would. */
const SLOWDOWN = 3.5;
/** A batch may always take this long, since nobody would notice, and shorter times are mostly noise. */
const UNNOTICED_MS = 3;
/** The work that prefills get until it has been timed. From there it grows by at most `GROWTH` times a batch. */
const FIRST_WORK = 8;
const GROWTH = 4;
/** The decodes are timed alone again after this many batches, or when their rows have doubled or halved. */
const TIMING_LIFETIME = 16;

/**
 * Learns, from the time that batches take, how much of a prefill fits between two tokens of a generation. Work is counted in
 * rows at the start of a context. A later row counts for more, since it attends to all that came before.
 */
export class Pace {
  /** The last batch of decodes alone, and how many batches have had prefills in them since. */
  private alone?: { readonly rows: number; readonly ms: number; age: number };
  private work = FIRST_WORK;

  /** @param doublingDepth - About the position at which a row costs twice what the first does. */
  constructor(private readonly doublingDepth: number) {}

  workOf(position: number, rows: number): number {
    return rows * (1 + position / this.doublingDepth);
  }

  /** The work that prefills may add to this many rows of decodes. None, when those are to be timed alone. */
  allowance(decodeRows: number): number {
    const { alone } = this;
    if (!alone || alone.age >= TIMING_LIFETIME) return 0;
    return alone.rows < 2 * decodeRows && decodeRows < 2 * alone.rows ? this.work : 0;
  }

  /** Learns from a batch that had decodes in it. */
  record(decodes: readonly Chunk[], prefills: readonly Chunk[], ms: number): void {
    const { alone } = this;
    if (prefills.length === 0) {
      const rows = rowsOf(decodes);
      // Noise only ever adds time, so one slow batch is not believed.
      const most = alone?.rows === rows && alone.ms > 0 ? 1.25 * alone.ms : Infinity;
      this.alone = { rows, ms: Math.min(ms, most), age: 0 };
    } else if (alone) {
      alone.age++;
      const done = prefills.reduce((sum, { position, tokens }) => sum + this.workOf(position, tokens.length), 0);
      const spareMs = Math.max(SLOWDOWN * alone.ms, UNNOTICED_MS) - alone.ms;
      const fitting = ms > alone.ms ? (done * spareMs) / (ms - alone.ms) : Infinity;
      this.work = Math.max(1, Math.min(fitting, Math.max(this.work, GROWTH * done)));
    }
  }
}
