import { TokenstepError } from '@tokenstep/core';
import type { Chunk, Engine, EngineStates, RowResult, RowScan } from '@tokenstep/core/authoring';
import type { Plan } from '@tokenstep/models';
import { callAddon, type NativeChunk, type NativeProgram } from './addon';
import { readWork } from './work';

/** The most arrays of logits that are kept for reuse. A new one for each row would keep the garbage collector busy. */
const SPARE_ROWS = 256;
const SPARE_BYTES = 32 << 20;

/** A loaded program as the engine that core drives. */
export function nativeEngine(program: NativeProgram, plan: Plan, vocabSize: number): Engine {
  const spares: Float32Array[] = [];
  const mostSpares = Math.min(SPARE_ROWS, SPARE_BYTES / (4 * vocabSize));
  const newLogits = (): Float32Array => spares.pop() ?? allocateLogits(vocabSize);
  const toNative = ({ tokens, position, pages, copyFrom, state, outputs }: Chunk): NativeChunk => ({
    tokens: new Int32Array(tokens),
    position,
    pages: new Int32Array(pages),
    copyFrom,
    state,
    outputs: outputs.map(({ logits, scan }) => ({ logits: logits ? newLogits() : undefined, scan })),
  });
  const states: EngineStates = {
    bytes: program.stateBytes,
    journalRows: program.journalRows,
    hasHead: 'mtp' in plan.entries,
    free: (ids) => program.freeStates(new Int32Array(ids)),
  };

  return {
    pageTokens: program.pageTokens,
    pageBytes: program.pageBytes,
    batchRows: program.batchRows,
    states: states.bytes > 0 ? states : undefined,
    async run(batch, meter): Promise<RowResult[][]> {
      const chunks = batch.map(toNative);
      const entry = batch[0].isHead ? 'mtp' : 'main';
      const { scans, work } = await callAddon(() => program.run(entry, chunks, meter?.timesOperations));
      meter?.record(readWork(work, plan, entry));
      let next = 0;
      return chunks.map(({ outputs }) =>
        outputs.map(({ logits, scan }) => ({ logits, scan: scan && readScan(scans[next++]) })),
      );
    },
    async runGreedy(batch, steps, stopTokens, meter): Promise<RowResult[][]> {
      const { scans, work } = await callAddon(() =>
        program.runGreedy('main', batch.map(toNative), steps, new Int32Array(stopTokens), meter?.timesOperations),
      );
      meter?.record(readWork(work, plan, 'main'));
      const results = scans.map((scan) => ({ scan: readScan(scan) }));
      return batch.map((_, chunk) => results.filter((__, index) => index % batch.length === chunk));
    },
    interrupt: () => program.interrupt(),
    freePages: (pages) => program.freePages(new Int32Array(pages)),
    recycle(logits): void {
      if (spares.length < mostSpares) spares.push(logits);
    },
    dispose(): Promise<void> {
      spares.length = 0;
      return callAddon(() => program.dispose());
    },
  };
}

function allocateLogits(vocabSize: number): Float32Array {
  try {
    return new Float32Array(vocabSize);
  } catch (cause) {
    throw new TokenstepError('OUT_OF_MEMORY', 'Out of memory for logits: ask for those of fewer rows.', { cause });
  }
}

function readScan(values: Float64Array): RowScan {
  const topK = Array.from({ length: values.length / 2 - 1 }, (_, rank) => ({
    token: values[2 + 2 * rank],
    logit: values[3 + 2 * rank],
  }));
  return { mass: values[0], moment: values[1], topK };
}
