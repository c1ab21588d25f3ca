import { log } from '@tokenstep/core';
import type { Spread } from '../profile';

/** Each bucket is 5% wider than the one before, so some 600 of them span a nanosecond to an hour. */
const BUCKET_WIDTH = log(1.05);
const SHORTEST_MS = 1e-6;

/** Sums up any number of durations in bounded memory. */
export class SpreadSketch {
  private readonly buckets = new Map<number, { count: number; longest: number }>();
  private count = 0;
  private sum = 0;
  private min = Infinity;

  add(ms: number): void {
    const index = Math.ceil(log(Math.max(ms, SHORTEST_MS)) / BUCKET_WIDTH);
    const { count = 0, longest = ms } = this.buckets.get(index) ?? {};
    this.buckets.set(index, { count: count + 1, longest: Math.max(longest, ms) });
    this.count++;
    this.sum += ms;
    this.min = Math.min(this.min, ms);
  }

  /** Undefined if there were none. */
  get spread(): Spread | undefined {
    const { count, sum, min } = this;
    if (count === 0) return undefined;
    const sorted = [...this.buckets.values()].sort((a, b) => a.longest - b.longest);
    const [p50, p90, p99, max] = [50, 90, 99, 100].map((percent) => {
      let [index, seen] = [0, sorted[0].count];
      while (100 * seen < percent * count) seen += sorted[++index].count;
      return sorted[index].longest;
    });
    return { count, min, mean: sum / count, p50, p90, p99, max };
  }
}
