import type { Token } from '../contract/token';
import { scanRow } from '../numerics/reduce';
import type { Chunk, ChunkState, Engine, RowResult } from '../runtime/engine';
import { STOP_TOKEN, VOCAB_SIZE } from './byte-tokenizer';
import { seededRandom } from './random';
import type { Script, ScriptedOptions } from './scripted-options';

const JOURNAL_ROWS = 16;

interface ScriptedState {
  readonly absorbed: readonly Token[];
  readonly journal: readonly Token[];
}

/**
 * Its pages and states hold the tokens themselves, and a row's history is read back from them, so wrong books give
 * wrong logits. The head stores `~token`, which the model cannot read.
 */
export function scriptedEngine(options: ScriptedOptions): Engine {
  const { script, head, memory = 'attention', pageTokens = 4, batchRows = 64, greedyChunks = true, onBatch } = options;
  const stored = new Map<number, Token[]>();
  const states = new Map<number, ScriptedState>();
  const frees: (() => void)[] = [];
  const freeLater = (from: Map<number, unknown>, keys: readonly number[]): void =>
    void frees.push(() => keys.forEach((key) => from.delete(key)));

  function pageAt({ pages }: Chunk, position: number): Token[] {
    const page = pages[Math.floor(position / pageTokens)];
    if (!stored.has(page)) stored.set(page, new Array<Token>(pageTokens).fill(NaN));
    return stored.get(page) as Token[];
  }

  function throughPages(chunk: Chunk, tokens: readonly Token[]): Token[] {
    const { position, copyFrom } = chunk;
    if (copyFrom !== undefined) pageAt(chunk, position).splice(0, pageTokens, ...(stored.get(copyFrom) ?? []));
    tokens.forEach((token, row) => (pageAt(chunk, position + row)[(position + row) % pageTokens] = token));
    return Array.from({ length: position + tokens.length }, (_, at) => pageAt(chunk, at)[at % pageTokens]);
  }

  function throughStates({ from = -1, replay, to, journal }: ChunkState, tokens: readonly Token[]): Token[] {
    const source = states.get(from);
    const before = source ? source.absorbed.concat(source.journal.slice(0, replay)) : [];
    const after = before.concat(tokens);
    if (states.has(to)) throw new Error(`state ${to} is written twice`);
    states.set(to, journal ? { absorbed: before, journal: tokens } : { absorbed: after, journal: [] });
    return after;
  }

  function evaluate(chunk: Chunk): RowResult[] {
    const { position, state, isHead, outputs } = chunk;
    const tokens = isHead ? chunk.tokens.map((token) => ~token) : chunk.tokens;
    const recalled = state && throughStates(state, tokens);
    const read = memory === 'recurrent' && recalled ? recalled : throughPages(chunk, tokens);
    if (
      recalled &&
      (recalled.length !== position + tokens.length || recalled.some((token, at) => token !== read[at]))
    ) {
      throw new Error(`the state at position ${position} is out of step`);
    }
    const history = isHead ? read.map((token) => (token < 0 ? ~token : token)) : read;
    return outputs.map((request, index) => {
      const logits = scriptedRow(history.slice(0, history.length - outputs.length + index + 1), isHead ? head : script);
      return { logits: request.logits ? logits : undefined, scan: request.scan && scanRow(logits, request.scan) };
    });
  }

  async function run(batch: readonly Chunk[], steps = 1, stopTokens: readonly Token[] = []): Promise<RowResult[][]> {
    for (const free of frees.splice(0)) free();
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
    pageBytes: memory === 'recurrent' ? 0 : 4 * pageTokens,
    states:
      memory === 'attention' && !head
        ? undefined
        : {
            bytes: 1024,
            journalRows: JOURNAL_ROWS,
            hasHead: head !== undefined,
            free: (ids) => freeLater(states, ids),
          },
    run: (batch) => run(batch),
    runGreedy: greedyChunks ? run : undefined,
    freePages: (pages) => freeLater(stored, pages),
    // So that reading a recycled row gives wrong logits too.
    recycle: (logits) => void logits.fill(NaN),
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
