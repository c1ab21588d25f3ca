import { TokenstepError } from '@tokenstep/core';
import { invalidArgument, type Chunk, type RowResult, type RowScan } from '@tokenstep/core/authoring';
import type { Plan } from '@tokenstep/models';
import type { NativeChunk, NativeResult } from './addon';

/** The most arrays of logits that are kept for reuse. A new one for each row would keep the garbage collector busy. */
const SPARE_ROWS = 256;
const SPARE_BYTES = 32 << 20;

/** Turns core's chunks into the addon's, and the addon's results into core's. */
export class ChunkTranslator {
  private spares: Float32Array[] = [];
  private readonly hasFullGroup: boolean;

  constructor(private readonly plan: Plan) {
    this.hasFullGroup = plan.cacheGroups.some(({ kind }) => kind === 'full');
  }

  toNative(chunk: Chunk): NativeChunk {
    const { inputs = {}, output, vocabulary, snapshots } = this.plan.entries[chunk.entry];
    const width = this.plan.buffers[output];
    // The spare arrays are for whole rows.
    const newLogits = (): Float32Array => (vocabulary ? allocateLogits(width) : this.newLogits(width));
    const { pages, copyFrom, windows, outputs } = chunk;
    const lists = this.hasFullGroup ? [{ pages, copyFrom }, ...windows] : windows;
    // A row that wants only buffers need not run the last operations, which cost the most.
    const firstOutput = outputs.findIndex(({ logits, scan }) => logits || scan);
    return {
      tokens: new Int32Array(chunk.tokens),
      position: chunk.position,
      earlierTokens: chunk.earlierTokens && new Int32Array(chunk.earlierTokens),
      variant: chunk.variant,
      inputs: Object.keys(inputs).map((name) => chunk.inputs?.[name]),
      pages: lists.map((list) => ({ ...list, pages: new Int32Array(list.pages) })),
      state: chunk.state,
      draw: chunk.draw && { ...chunk.draw, history: new Int32Array(chunk.draw.history) },
      outputs: (firstOutput < 0 ? [] : outputs.slice(firstOutput)).map(({ logits, scan }) => ({
        logits: logits ? newLogits() : undefined,
        scan: scan && vocabulary ? { ...scan, topK: Math.min(scan.topK, width) } : scan,
      })),
      snapshots: [...wantedBuffers(chunk)].map(([name, rows]) => {
        if (Object.hasOwn(snapshots, name)) return { ...snapshots[name], rows };
        throw invalidArgument('buffers', `names of buffers or snapshots of the entry ${chunk.entry}`, name);
      }),
    };
  }

  results(batch: readonly Chunk[], chunks: readonly NativeChunk[], { scans, snapshots }: NativeResult): RowResult[][] {
    let [nextScan, nextSnapshot] = [0, 0];
    return batch.map((chunk, index) => {
      const { vocabulary } = this.plan.entries[chunk.entry];
      const taken = new Map(
        [...wantedBuffers(chunk)].map(([name, rows]) => [name, { rows, values: snapshots[nextSnapshot++] }]),
      );
      return chunk.outputs.map(({ scan, buffers }, row): RowResult => {
        const fromEnd = row - chunk.outputs.length;
        const rowOf = (name: string): [string, Float32Array] => {
          const { rows, values } = taken.get(name) as { rows: number; values: Float32Array };
          const width = values.length / rows;
          return [name, values.subarray((rows + fromEnd) * width, (rows + fromEnd + 1) * width)];
        };
        const logits = chunks[index].outputs.at(fromEnd)?.logits;
        return {
          logits: logits && vocabulary ? this.wholeRow(logits, vocabulary) : logits,
          scan: scan && readScan(scans[nextScan++], vocabulary),
          buffers: buffers && Object.fromEntries(buffers.map(rowOf)),
        };
      });
    });
  }

  /** Each step of a batch that repeats has one scan for each chunk. */
  repeatedResults(batch: readonly Chunk[], { scans }: NativeResult): RowResult[][] {
    const results = batch.map((): RowResult[] => []);
    scans.forEach((scan, index) => results[index % batch.length].push({ scan: readScan(scan), choice: scan[2] }));
    return results;
  }

  recycle(logits: Float32Array): void {
    if (this.spares.length < Math.min(SPARE_ROWS, SPARE_BYTES / logits.byteLength)) this.spares.push(logits);
  }

  dropSpares(): void {
    this.spares = [];
  }

  /** The logits of some tokens, as a row for all of them. */
  private wholeRow(logits: Float32Array, vocabulary: readonly number[]): Float32Array {
    const row = this.newLogits(this.plan.buffers[this.plan.entries.main.output]).fill(-Infinity);
    for (let index = 0; index < logits.length; index++) row[vocabulary[index]] = logits[index];
    return row;
  }

  private newLogits(width: number): Float32Array {
    const spare = this.spares.pop();
    return spare?.length === width ? spare : allocateLogits(width);
  }
}

/** The names of the buffers that a chunk's rows want, each with how many rows there are from the first that does. */
function wantedBuffers({ outputs }: Chunk): Map<string, number> {
  const wanted = new Map<string, number>();
  outputs.forEach(({ buffers = [] }, row) => {
    for (const name of buffers) if (!wanted.has(name)) wanted.set(name, outputs.length - row);
  });
  return wanted;
}

function allocateLogits(width: number): Float32Array {
  try {
    return new Float32Array(width);
  } catch (cause) {
    throw new TokenstepError('OUT_OF_MEMORY', 'Out of memory for logits: ask for those of fewer rows.', { cause });
  }
}

function readScan(values: Float64Array, vocabulary?: readonly number[]): RowScan {
  const topK = Array.from({ length: (values.length - 3) / 2 }, (_, rank) => ({
    token: vocabulary?.[values[3 + 2 * rank]] ?? values[3 + 2 * rank],
    logit: values[4 + 2 * rank],
  }));
  return { mass: values[0], moment: values[1], topK };
}
