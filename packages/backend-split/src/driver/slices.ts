// Cuts a batch into slices, which follow each other through the stages, so that all of those work at once.
import type { Entry } from '@tokenstep/models';
import type { NativeChunk, NativeResult } from '@tokenstep/native';

/** A chunk with no more rows than this is a decode, perhaps with a draft and a journal, and stays whole. */
const MOST_UNCUT_ROWS = 32;

/** Some rows of a chunk, as a chunk of their own. */
export interface Piece {
  readonly chunk: NativeChunk;
  /** For each of its snapshots, the number of the one that it is a part of, counted through the whole batch. */
  readonly snapshotNumbers: readonly number[];
}

export interface Slice {
  readonly pieces: Piece[];
  /** The recurrent states that an earlier slice wrote only for this one to read. */
  readonly spentStates: number[];
}

/** Rows `first` to `end` of a chunk, with what it wants of those. Its state is left as it was. */
export function rowsOf(chunk: NativeChunk, first: number, end: number, lookBack = 0): NativeChunk {
  const { tokens, earlierTokens, outputs, pages, inputs } = chunk;
  const firstOutput = tokens.length - outputs.length;
  const earlier = [...(earlierTokens ?? []), ...tokens.subarray(0, first)];
  return {
    ...chunk,
    tokens: tokens.subarray(first, end),
    position: chunk.position + first,
    earlierTokens: lookBack > 0 ? Int32Array.from(earlier.slice(-lookBack)) : undefined,
    inputs: inputs?.map((all) =>
      all?.subarray((first * all.length) / tokens.length, (end * all.length) / tokens.length),
    ),
    pages: first === 0 ? pages : pages?.map((list) => ({ ...list, copyFrom: undefined })),
    outputs: outputs.slice(Math.max(0, first - firstOutput), Math.max(0, end - firstOutput)),
    snapshots: chunk.snapshots?.map((each) => ({
      ...each,
      rows: Math.min(end - first, each.rows - (tokens.length - end)),
    })),
  };
}

/**
 * @param size - The most rows in a slice, unless that is one chunk that cannot be cut.
 * @param newState - Gives the number of a state that is not in use.
 */
export function sliceBatch(
  chunks: readonly NativeChunk[],
  entry: Entry,
  size: number,
  newState: () => number,
): Slice[] {
  const slices: Slice[] = [];
  let room = 0;
  let firstSnapshot = 0;
  for (const whole of chunks) {
    const { length } = whole.tokens;
    const staysWhole = length <= MOST_UNCUT_ROWS || entry.isBidirectional === true;
    let { state } = whole;
    for (let first = 0; first < length;) {
      if (room < (staysWhole ? length : 1)) {
        slices.push({ pieces: [], spentStates: [] });
        room = size;
      }
      const slice = slices[slices.length - 1];
      const end = staysWhole ? length : Math.min(length, first + room);
      const { snapshots = [], ...chunk } = rowsOf(whole, first, end, entry.lookBack);
      const own = state && { ...state, to: end === length ? state.to : newState() };
      if (first > 0 && own?.from !== undefined) slice.spentStates.push(own.from);
      slice.pieces.push({
        chunk: { ...chunk, state: own, snapshots: snapshots.filter(({ rows }) => rows > 0) },
        snapshotNumbers: snapshots.flatMap(({ rows }, index) => (rows > 0 ? firstSnapshot + index : [])),
      });
      state &&= { ...state, from: own?.to, replay: 0 };
      room -= end - first;
      first = end;
    }
    firstSnapshot += whole.snapshots?.length ?? 0;
  }
  return slices;
}

/** The result that the whole batch would have had. */
export function joinResults(slices: readonly Slice[], results: readonly NativeResult[]): NativeResult {
  const parts: Float32Array[][] = [];
  const work = new Float64Array(results[0].work.length);
  slices.forEach(({ pieces }, index) => {
    const numbers = pieces.flatMap(({ snapshotNumbers }) => snapshotNumbers);
    results[index].snapshots.forEach((values, at) => (parts[numbers[at]] ??= []).push(values));
    results[index].work.forEach((value, at) => (work[at] += value));
  });
  return { scans: results.flatMap(({ scans }) => scans), snapshots: parts.map(endToEnd), work };
}

function endToEnd(parts: readonly Float32Array[]): Float32Array {
  const all = new Float32Array(parts.reduce((length, part) => length + part.length, 0));
  parts.reduce((offset, part) => (all.set(part, offset), offset + part.length), 0);
  return all;
}
