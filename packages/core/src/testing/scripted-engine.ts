import type { Token } from '../contract/token';
import { scanRow } from '../numerics/reduce';
import type { Chunk, Engine, RowResult } from '../runtime/engine';
import { STOP_TOKEN, VOCAB_SIZE } from './byte-tokenizer';
import { seededRandom } from './random';
import type { Script, ScriptedOptions } from './scripted-backend';

/** Its pages hold the tokens themselves, and a row's history is read back from them, so wrong books give wrong logits. */
export function scriptedEngine({ script, pageTokens = 4, batchRows = 64, onBatch }: ScriptedOptions): Engine {
  const memory = new Map<number, Token[]>();
  const pageAt = ({ pages }: Chunk, position: number): Token[] => {
    const page = pages[Math.floor(position / pageTokens)];
    if (!memory.has(page)) memory.set(page, new Array<Token>(pageTokens).fill(-1));
    return memory.get(page) as Token[];
  };

  function evaluate(chunk: Chunk): RowResult[] {
    const end = chunk.position + chunk.tokens.length;
    const history = Array.from({ length: end }, (_, position) => pageAt(chunk, position)[position % pageTokens]);
    return chunk.outputs.map((request, index) => {
      const logits = scriptedRow(history.slice(0, end - chunk.outputs.length + index + 1), script);
      return { logits: request.logits ? logits : undefined, scan: request.scan && scanRow(logits, request.scan) };
    });
  }

  let freedInFlight: number[] | undefined;
  return {
    pageTokens,
    batchRows,
    pageBytes: 4 * pageTokens,
    async run(batch) {
      const freed: number[] = (freedInFlight = []);
      try {
        await onBatch?.(batch);
        for (const chunk of batch) {
          if (chunk.copyFrom !== undefined)
            pageAt(chunk, chunk.position).splice(0, pageTokens, ...(memory.get(chunk.copyFrom) ?? []));
        }
        for (const chunk of batch) {
          chunk.tokens.forEach(
            (token, row) => (pageAt(chunk, chunk.position + row)[(chunk.position + row) % pageTokens] = token),
          );
        }
        return batch.map(evaluate);
      } finally {
        freedInFlight = undefined;
        this.freePages(freed);
      }
    },
    freePages(pages) {
      for (const page of pages) {
        if (freedInFlight) freedInFlight.push(page);
        else memory.delete(page);
      }
    },
    dispose() {
      memory.clear();
      return Promise.resolve();
    },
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
