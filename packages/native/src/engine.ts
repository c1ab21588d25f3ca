import type { Chunk, Engine, RowResult, RowScan } from '@tokenstep/core';
import { callAddon, type NativeChunk, type NativeProgram } from './addon';

/** A loaded program as the engine that core drives. */
export function nativeEngine(program: NativeProgram, vocabSize: number): Engine {
  const toNative = ({ tokens, position, pages, copyFrom, outputs }: Chunk): NativeChunk => ({
    tokens: new Int32Array(tokens),
    position,
    pages: new Int32Array(pages),
    copyFrom,
    outputs: outputs.map(({ logits, scan }) => ({ logits: logits ? new Float32Array(vocabSize) : undefined, scan })),
  });

  return {
    pageTokens: program.pageTokens,
    pageBytes: program.pageBytes,
    batchRows: program.batchRows,
    async run(batch): Promise<RowResult[][]> {
      const chunks = batch.map(toNative);
      const scans = await callAddon(() => program.run('main', chunks));
      let next = 0;
      return chunks.map(({ outputs }) =>
        outputs.map(({ logits, scan }) => ({ logits, scan: scan && readScan(scans[next++]) })),
      );
    },
    async runGreedy(batch, steps, stopTokens): Promise<RowResult[][]> {
      const scans = await callAddon(() =>
        program.runGreedy('main', batch.map(toNative), steps, new Int32Array(stopTokens)),
      );
      const results = scans.map((scan) => ({ scan: readScan(scan) }));
      return batch.map((_, chunk) => results.filter((__, index) => index % batch.length === chunk));
    },
    freePages: (pages) => program.freePages(new Int32Array(pages)),
    dispose: () => callAddon(() => program.dispose()),
  };
}

function readScan(values: Float64Array): RowScan {
  const topK = Array.from({ length: values.length / 2 - 1 }, (_, rank) => ({
    token: values[2 + 2 * rank],
    logit: values[3 + 2 * rank],
  }));
  return { mass: values[0], moment: values[1], topK };
}
