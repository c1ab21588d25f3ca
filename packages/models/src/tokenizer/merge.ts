import type { Work } from '@tokenstep/core/authoring';
import { isText, type Settings } from '../files/settings';

/** Where two neighbours come in the order of merges, lowest first, or undefined if they do not merge. */
export type MergeRank = (left: string, right: string) => number | undefined;

interface Candidate {
  readonly rank: number;
  /** The place of the left piece. */
  readonly start: number;
  /** Where the right piece ended when the pair was seen. */
  readonly end: number;
}

/** Each as two pieces with a space between. Newer files have pairs. */
export function readMerges(model: Settings): string[] {
  const isMerge = (item: unknown): item is string | string[] =>
    isText(item) || (Array.isArray(item) && item.length === 2 && item.every(isText));
  return model.list('merges', isMerge).map((merge) => (isText(merge) ? merge : merge.join(' ')));
}

/** How many characters or merges one step of the work takes. */
export const ITEMS_IN_A_STEP = 1024;

/** Starts from single characters, and joins the pair of lowest rank, the leftmost on a tie, until none merges. */
export function* mergePieces(pieces: string[], rankOf: MergeRank): Work<string[]> {
  // A piece stays at the place of its first character, and those that it has swallowed are empty.
  const next = new Int32Array(pieces.length);
  const previous = new Int32Array(pieces.length);
  for (let place = 0; place < pieces.length; place++) {
    next[place] = place + 1;
    previous[place] = place - 1;
  }
  const heap: Candidate[] = [];
  const consider = (start: number): void => {
    if (start < 0 || next[start] === pieces.length) return;
    const rank = rankOf(pieces[start], pieces[next[start]]);
    if (rank !== undefined) push(heap, { rank, start, end: next[next[start]] });
  };

  for (let place = 0; place < pieces.length; place++) {
    consider(place);
    if ((place + 1) % ITEMS_IN_A_STEP === 0) yield;
  }
  for (let count = 1; heap.length > 0; count++) {
    if (count % ITEMS_IN_A_STEP === 0) yield;
    const { start, end } = pop(heap);
    const right = next[start];
    if (pieces[start] === '' || right === pieces.length || next[right] !== end) continue;
    pieces[start] += pieces[right];
    pieces[right] = '';
    next[start] = end;
    if (end < pieces.length) previous[end] = start;
    consider(previous[start]);
    consider(start);
  }
  return pieces.filter((piece) => piece !== '');
}

const isBefore = (a: Candidate, b: Candidate): boolean => (a.rank === b.rank ? a.start < b.start : a.rank < b.rank);

function push(heap: Candidate[], candidate: Candidate): void {
  let hole = heap.length;
  for (; hole > 0 && isBefore(candidate, heap[(hole - 1) >> 1]); hole = (hole - 1) >> 1)
    heap[hole] = heap[(hole - 1) >> 1];
  heap[hole] = candidate;
}

function pop(heap: Candidate[]): Candidate {
  const [first, last] = [heap[0], heap.pop() as Candidate];
  let hole = 0;
  for (let child = 1; child < heap.length; hole = child, child = 2 * hole + 1) {
    if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child++;
    if (!isBefore(heap[child], last)) break;
    heap[hole] = heap[child];
  }
  if (heap.length > 0) heap[hole] = last;
  return first;
}
