import type { Token } from '../contract/token';
import { scanRow } from '../numerics/reduce';
import type { Chunk, Engine, RowResult } from '../runtime/engine';
import { STOP_TOKEN, VOCAB_SIZE } from './byte-tokenizer';
import { seededRandom } from './random';
import type { Script, ScriptedOptions } from './scripted-backend';

/** Its pages hold the tokens themselves, and a row's history is read back from them, so wrong books give wrong logits. */
export function scriptedEngine(options: ScriptedOptions): Engine {
  const { script, pageTokens = 4, batchRows = 64, greedyChunks = true, onBatch } = options;
  const memory = new Map<number, Token[]>();
  const freed: number[] = [];

  function pageAt({ pages }: Chunk, position: number): Token[] {
    const page = pages[Math.floor(position / pageTokens)];
    if (!memory.has(page)) memory.set(page, new Array<Token>(pageTokens).fill(-1));
    return memory.get(page) as Token[];
  }

  function evaluate(chunk: Chunk): RowResult[] {
    const { position, tokens, copyFrom, outputs } = chunk;
    if (copyFrom !== undefined) pageAt(chunk, position).splice(0, pageTokens, ...(memory.get(copyFrom) ?? []));
    tokens.forEach((token, row) => (pageAt(chunk, position + row)[(position + row) % pageTokens] = token));
    const history = Array.from({ length: position + tokens.length }, (_, at) => pageAt(chunk, at)[at % pageTokens]);
    return outputs.map((request, index) => {
      const logits = scriptedRow(history.slice(0, history.length - outputs.length + index + 1), script);
      return { logits: request.logits ? logits : undefined, scan: request.scan && scanRow(logits, request.scan) };
    });
  }

  async function run(batch: readonly Chunk[], steps = 1, stopTokens: readonly Token[] = []): Promise<RowResult[][]> {
    for (const page of freed.splice(0)) memory.delete(page);
    await onBatch?.(batch);
    const results = batch.map(evaluate);
    for (let step = 1; step < steps; step++) {
      const chosen = results.map((rows) => rows[step - 1].scan?.topK[0].token ?? 0);
      if (chosen.some((token) => stopTokens.includes(token))) break;
      batch.forEach(({ position, pages, outputs }, index) => {
        results[index].push(...evaluate({ tokens: [chosen[index]], position: position + step, pages, outputs }));
      });
    }
    return results;
  }

  return {
    pageTokens,
    batchRows,
    pageBytes: 4 * pageTokens,
    run: (batch) => run(batch),
    runGreedy: greedyChunks ? run : undefined,
    freePages: (pages) => pages.forEach((page) => freed.push(page)),
    dispose: () => Promise.resolve(),
  };
}

function scriptedRow(history: readonly Token[], script?: Script): Float32Array {
  const said = script?.(history);
  if (typeof said === 'object')
    return Float32Array.from({ length: VOCAB_SIZE }, (_, token) => (token < said.length ? said[token] : -Infinity));
  const random = seededRandom(history.reduce((hash, token) => Math.imul(hash ^ token, 0x01000193) + 1, 1));
  const logits = Float32Array.from({ length: VOCAB_SIZE }, () => random(1 << 20) / (1 << 17) - 4);
  logits[STOP_TOKEN] = -100; // noise goes on without end
  if (said !== undefined) logits[said] = 100;
  return logits;
}
