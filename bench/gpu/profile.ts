// The time of each operation, over all layers, in a few kinds of batch.
import type { Model } from '@tokenstep/core';
import { formatTable } from '../statistics';
import { promptOf, SHORT } from '../rates';

const REPEATS = 3;

async function profile(model: Model, depth: number, streams: number, rows: number): Promise<Map<string, number>> {
  const sequences = Array.from({ length: streams }, () => model.createSequence({ sharePrefix: false }));
  const stepAll = (length: number): Promise<unknown> =>
    Promise.all(sequences.map((each) => each.step(promptOf(length), { logits: 'none', reductions: { topK: 40 } })));
  await stepAll(depth);
  for (const sequence of sequences) sequence.commit();
  model.profileOperations(true);
  model.resetCounters();
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    await stepAll(rows);
    for (const sequence of sequences) sequence.commit(0);
  }
  const times = new Map<string, number>();
  for (const { name, ms } of model.counters().operations) {
    if (ms > 0) times.set(name, (times.get(name) ?? 0) + ms / REPEATS);
  }
  model.profileOperations(false);
  for (const sequence of sequences) sequence.dispose();
  return times;
}

export async function profileTable(model: Model, tokens: number): Promise<string> {
  const [rows, depth] = [2 * tokens, 32 * tokens];
  const profiles = {
    'One row': await profile(model, SHORT, 1, 1),
    [`One row at ${depth}`]: await profile(model, depth, 1, 1),
    '32 streams': await profile(model, SHORT, 32, 1),
    [`${rows} rows`]: await profile(model, rows, 1, rows),
    [`${rows} rows at ${depth}`]: await profile(model, depth, 1, rows),
  };
  const columns = Object.values(profiles);
  const cellsOf = (name: string): string[] => [name, ...columns.map((times) => (times.get(name) ?? 0).toFixed(2))];
  return formatTable(['Milliseconds, with no overlap', ...Object.keys(profiles)], [...columns[0].keys()].map(cellsOf));
}
