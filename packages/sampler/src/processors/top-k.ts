import { checkInteger, nextAbove } from '@tokenstep/core/authoring';
import type { Candidates } from '../candidates';
import { filter, type Processor } from '../processor';

/** Keeps the best `k` tokens, and the lower of two that tie. 0 keeps all. */
export function topK(k: number): Processor {
  checkInteger('topK', k, 0);
  return filter({
    keepsBest: k || Infinity,
    setting: { topK: k },
    apply: (candidates) => (k > 0 ? keepBest(candidates, k) : undefined),
  });
}

/** Leaves them best first, as a backend's top-k does, so that later stages see the same either way. */
function keepBest(candidates: Candidates, k: number): void {
  const { tokens, logits, count, keptTokens, keptLogits } = candidates;
  // `| 0` keeps the indices of the scan in integer registers.
  const size = Math.min(k, count) | 0;
  const heap = new WorstFirstHeap(keptTokens, keptLogits);
  for (let index = 0; index < size; index++) heap.set(index, tokens[index], candidates.finiteAt(index));
  for (let index = size >> 1; index-- > 0;) heap.sink(index, size);

  // Candidates come in the order of their tokens or of their rank, so one that only ties with the worst is no better.
  for (let index = size; (index = nextAbove(logits, index | 0, count | 0, keptLogits[0])) < count; index++) {
    heap.set(0, tokens[index], candidates.finiteAt(index));
    heap.sink(0, size);
  }
  for (let end = size - 1; end > 0; end--) {
    heap.swap(0, end);
    heap.sink(0, end);
  }
  candidates.narrow(size);
}

class WorstFirstHeap {
  constructor(
    private readonly tokens: Int32Array,
    private readonly logits: Float32Array,
  ) {}

  set(index: number, token: number, logit: number): void {
    this.tokens[index] = token;
    this.logits[index] = logit;
  }

  swap(a: number, b: number): void {
    const token = this.tokens[a];
    const logit = this.logits[a];
    this.set(a, this.tokens[b], this.logits[b]);
    this.set(b, token, logit);
  }

  sink(index: number, size: number): void {
    for (let child = 2 * index + 1; child < size; index = child, child = 2 * index + 1) {
      if (child + 1 < size && this.isWorse(child + 1, child)) child++;
      if (!this.isWorse(child, index)) return;
      this.swap(child, index);
    }
  }

  private isWorse(a: number, b: number): boolean {
    return this.logits[a] < this.logits[b] || (this.logits[a] === this.logits[b] && this.tokens[a] > this.tokens[b]);
  }
}
