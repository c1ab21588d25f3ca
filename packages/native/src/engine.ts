import type { Engine, EngineBlocks, EngineStates, PagedGroup, RowResult } from '@tokenstep/core/authoring';
import type { Plan } from '@tokenstep/models';
import { callAddon, type NativeProgram, type RunningProgram } from './addon';
import { ChunkTranslator } from './chunks';
import { readWork } from './work';

/** An encoder's batch has room for its longest text. Packing that many rows of short ones would only add waiting. */
const MOST_PACKED_ROWS = 512;

/** A loaded program as the engine that core drives. */
export function nativeEngine(program: NativeProgram | RunningProgram, plan: Plan): Engine {
  const translator = new ChunkTranslator(plan);
  const blocksOf = (group?: number): EngineBlocks | undefined => {
    if (!('readBlock' in program)) return undefined;
    return {
      read: (id, journalRows = 0) => callAddon(() => program.readBlock(group, id, journalRows)),
      write: (id, bytes) => callAddon(() => program.writeBlock(group, id, bytes)),
    };
  };
  const pagedGroup = (index: number): PagedGroup => ({
    pageBytes: index < 0 ? 0 : program.pageBytes[index],
    freePages: (pages) => program.freePages(index, new Int32Array(pages)),
    blocks: blocksOf(index),
  });
  const states: EngineStates = {
    bytes: program.stateBytes,
    journalRows: program.journalRows,
    free: (ids) => program.freeStates(new Int32Array(ids)),
    blocks: blocksOf(),
  };

  return {
    pageTokens: program.pageTokens,
    batchRows: Math.min(program.batchRows, MOST_PACKED_ROWS),
    ...pagedGroup(plan.cacheGroups.findIndex(({ kind }) => kind === 'full')),
    windows: plan.cacheGroups.flatMap((group, index) =>
      group.kind === 'window' ? { window: group.window, ...pagedGroup(index) } : [],
    ),
    states: states.bytes > 0 ? states : undefined,
    entries: plan.entries,
    async run(batch, meter, repeat): Promise<RowResult[][]> {
      const { entry } = batch[0];
      const chunks = batch.map((chunk) => translator.toNative(chunk));
      const result = await callAddon(() =>
        program.run({
          entry,
          chunks,
          repeat: repeat && { steps: repeat.steps, stopTokens: new Int32Array(repeat.stopTokens) },
          timesOperations: meter?.timesOperations,
        }),
      );
      meter?.record(readWork(result.work, plan, entry));
      return repeat ? translator.repeatedResults(batch, result) : translator.results(batch, chunks, result);
    },
    interrupt: () => program.interrupt(),
    recycle: (logits) => translator.recycle(logits),
    dispose(): Promise<void> {
      translator.dropSpares();
      return callAddon(() => program.dispose());
    },
  };
}
