import type { Token } from '../contract/token';
import { scanRow } from '../numerics/reduce';
import type { Chunk, ChunkState, Engine, PageList, Repeat, RowResult, WindowPages } from '../runtime/engine';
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
  const { script, head, memory = 'attention', windows = [], onBatch } = options;
  const { pageTokens = 4, batchRows = 64, greedyChunks = true } = options;
  const fullPages = new Map<number, Token[]>();
  const windowPages = windows.map(() => new Map<number, Token[]>());
  const states = new Map<number, ScriptedState>();
  const frees: (() => void)[] = [];
  const freeLater = (from: Map<number, unknown>, keys: readonly number[]): void =>
    void frees.push(() => keys.forEach((key) => from.delete(key)));

  /** Writes a chunk's tokens into one group, and reads back those from `first` to its last row. */
  function throughPages(
    stored: Map<number, Token[]>,
    { pages, copyFrom, firstPage = 0 }: PageList & Partial<WindowPages>,
    { position, tokens }: Pick<Chunk, 'position' | 'tokens'>,
    first = 0,
  ): Token[] {
    function pageAt(at: number): Token[] {
      const page = pages[Math.floor(at / pageTokens) - firstPage];
      if (!stored.has(page)) stored.set(page, new Array<Token>(pageTokens).fill(NaN));
      return stored.get(page) as Token[];
    }
    if (copyFrom !== undefined) pageAt(position).splice(0, pageTokens, ...(stored.get(copyFrom) ?? []));
    tokens.forEach((token, row) => (pageAt(position + row)[(position + row) % pageTokens] = token));
    const length = position + tokens.length - first;
    return Array.from({ length }, (_, index) => pageAt(first + index)[(first + index) % pageTokens]);
  }

  function throughStates({ from = -1, replay, to, journal }: ChunkState, tokens: readonly Token[]): Token[] {
    const source = states.get(from);
    const before = source ? source.absorbed.concat(source.journal.slice(0, replay)) : [];
    const after = before.concat(tokens);
    if (states.has(to)) throw new Error(`state ${to} is written twice`);
    states.set(to, journal ? { absorbed: before, journal: tokens } : { absorbed: after, journal: [] });
    return after;
  }

  /** All the tokens up to a chunk's last row. Every group must agree on those that it holds. */
  function readHistory(chunk: Chunk, tokens: readonly Token[]): Token[] {
    const { position, state } = chunk;
    const rows = { position, tokens };
    const recalled = state && throughStates(state, tokens);
    const history = memory === 'recurrent' && recalled ? recalled : throughPages(fullPages, chunk, rows);
    function check(group: string, read: readonly Token[], first: number): void {
      const agrees = read.every((token, index) => token === history[first + index]);
      if (!agrees || first + read.length !== position + tokens.length)
        throw new Error(`the ${group} at position ${position} is out of step`);
    }
    if (recalled) check('state', recalled, 0);
    windows.forEach((window, group) => {
      const first = Math.max(0, position + 1 - window);
      check('window', throughPages(windowPages[group], chunk.windows[group], rows, first), first);
    });
    return history;
  }

  function evaluate(chunk: Chunk): RowResult[] {
    const { outputs } = chunk;
    const isHead = chunk.entry === 'mtp';
    const read = readHistory(chunk, isHead ? chunk.tokens.map((token) => ~token) : chunk.tokens);
    const history = isHead ? read.map((token) => (token < 0 ? ~token : token)) : read;
    return outputs.map((request, index) => {
      const logits = scriptedRow(history.slice(0, history.length - outputs.length + index + 1), isHead ? head : script);
      return { logits: request.logits ? logits : undefined, scan: request.scan && scanRow(logits, request.scan) };
    });
  }

  async function run(batch: readonly Chunk[], repeat: Repeat = { steps: 1, stopTokens: [] }): Promise<RowResult[][]> {
    for (const free of frees.splice(0)) free();
    await onBatch?.(batch);
    const results = batch.map(evaluate);
    for (let step = 1; step < repeat.steps; step++) {
      const chosen = results.map((rows) => rows[step - 1].scan?.topK[0].token ?? 0);
      if (chosen.some((token) => repeat.stopTokens.includes(token))) break;
      batch.forEach((chunk, index) => {
        const next = { ...withoutCopy(chunk), windows: chunk.windows.map(withoutCopy) };
        const state = chunk.state && stateOfStep(chunk.state, step);
        if (state) states.delete(state.to);
        results[index].push(...evaluate({ ...next, state, tokens: [chosen[index]], position: chunk.position + step }));
      });
    }
    return results;
  }

  const hasStates = memory !== 'attention' || head !== undefined;
  return {
    pageTokens,
    batchRows,
    pageBytes: memory === 'recurrent' ? 0 : 4 * pageTokens,
    freePages: (pages) => freeLater(fullPages, pages),
    windows: windows.map((window, group) => ({
      window,
      pageBytes: 4 * pageTokens,
      freePages: (pages) => freeLater(windowPages[group], pages),
    })),
    states: hasStates ? { bytes: 1024, journalRows: JOURNAL_ROWS, free: (ids) => freeLater(states, ids) } : undefined,
    entries: head && { mtp: { maxRows: 1 } },
    canRepeat: greedyChunks,
    stepsAhead: options.stepsAhead,
    run: (batch, _, repeat) => run(batch, repeat),
    // So that reading a recycled row gives wrong logits too.
    recycle: (logits) => void logits.fill(NaN),
    dispose: () => Promise.resolve(),
  };
}

/** For a step after the first, in a batch that repeats. */
function stateOfStep({ to, spare = to }: ChunkState, step: number): ChunkState {
  const [from, next] = step % 2 === 1 ? [to, spare] : [spare, to];
  return { from, replay: 0, to: next, journal: false };
}

function withoutCopy<List extends PageList>(list: List): List {
  return { ...list, copyFrom: undefined };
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
