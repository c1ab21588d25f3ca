import { rowsOf, type Chunk } from './engine';

/** Prompts may make a batch with streams in it take this many times as long as the streams alone would. */
const SLOWDOWN = 3.5;
/** A batch may always take this long, since nobody would notice, and shorter times are mostly noise. */
const UNNOTICED_MS = 3;
/** The work that prompts get until it has been timed. It is small, and then grows at most this fast. */
const [FIRST_WORK, GROWTH] = [8, 4];
/** The streams are timed alone again after this many batches, or when their rows have doubled or halved. */
const PLAIN_LIFETIME = 16;

/**
 * Learns, from the time that batches take, how much of a prompt fits between two tokens of a stream. Work is counted in
 * rows at the start of a context. A later row counts for more, since it attends to all that came before.
 */
export class Pace {
  private plain?: { readonly rows: number; readonly ms: number; age: number };
  private work = FIRST_WORK;

  /** @param doublingDepth - About the position at which a row costs twice what the first does. */
  constructor(private readonly doublingDepth: number) {}

  workOf(position: number, rows: number): number {
    return rows * (1 + position / this.doublingDepth);
  }

  /** The work that prompts may add to this many rows of streams. None, when those are to be timed alone. */
  allowance(streamRows: number): number {
    const { plain } = this;
    if (!plain || plain.age >= PLAIN_LIFETIME) return 0;
    return plain.rows < 2 * streamRows && streamRows < 2 * plain.rows ? this.work : 0;
  }

  /** Learns from a batch that had streams in it. */
  record(streams: readonly Chunk[], prompts: readonly Chunk[], ms: number): void {
    const { plain } = this;
    if (prompts.length === 0) {
      const rows = rowsOf(streams);
      // Noise only ever adds time, so one slow batch is not believed.
      const most = plain?.rows === rows && plain.ms > 0 ? 1.25 * plain.ms : Infinity;
      this.plain = { rows, ms: Math.min(ms, most), age: 0 };
    } else if (plain) {
      plain.age++;
      const done = prompts.reduce((sum, { position, tokens }) => sum + this.workOf(position, tokens.length), 0);
      const spareMs = Math.max(SLOWDOWN * plain.ms, UNNOTICED_MS) - plain.ms;
      const fitting = ms > plain.ms ? (done * spareMs) / (ms - plain.ms) : Infinity;
      this.work = Math.max(1, Math.min(fitting, Math.max(this.work, GROWTH * done)));
    }
  }
}
