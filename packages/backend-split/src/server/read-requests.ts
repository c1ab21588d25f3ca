// Checks every number of a request against the stage's plan. Only the addon knows which pages and states exist, so it
// checks that, and all the rest again.
import {
  checkInteger,
  checkNumber,
  hiddenStateName,
  invalidArgument,
  type ChunkState,
} from '@tokenstep/core/authoring';
import type { CacheGroup, Plan } from '@tokenstep/models';
import type { NativePages } from '@tokenstep/native';
import type { LocalStage } from '../local-stage';
import { floatsOf, type AddToVariant, type SessionRequest, type WireChunk } from '../protocol';
import { pagedGroups, type StageBatch, type StageChanges, type StageChunk } from '../stage';

const MAX_NUMBER = 0x7fff_ffff;
/** Of each kind, in one request. */
const MOST_CHANGES = 64;

export function readNumber(name: string, value: number): number {
  checkInteger(name, value, 0, MAX_NUMBER);
  return value;
}

function readNumbers(name: string, values: readonly number[], most = MAX_NUMBER): Int32Array {
  for (const value of values) checkInteger(name, value, 0, most);
  return Int32Array.from(values);
}

function optional(name: string, value: number | undefined): number | undefined {
  return value === undefined ? undefined : readNumber(name, value);
}

function readLayer(layer: number, { entries }: Plan): number {
  if (Object.hasOwn(entries.main.snapshots, hiddenStateName(layer))) return layer;
  throw invalidArgument('layer', "one of this stage's", layer);
}

export function readBatch(
  { chunks, timesOperations }: NonNullable<SessionRequest['run']>,
  stage: LocalStage,
): StageBatch {
  const rows = chunks.reduce((total, { tokens }) => total + tokens.length, 0);
  checkInteger('The rows of a batch', rows, 1, stage.limits.batchRows);
  return { chunks: chunks.map((chunk) => readChunk(chunk, stage)), timesOperations };
}

function readChunk(chunk: WireChunk, stage: LocalStage): StageChunk {
  const { plan } = stage;
  const { position, outputRows, earlierTokens, hidden } = chunk;
  const { inputs = {}, lookBack = 0, snapshots } = plan.entries.main;
  const rows = chunk.tokens.length;
  checkInteger('The rows of a chunk', rows, 1);
  checkInteger('position', position, 0, plan.positionLimit - rows);
  checkInteger('output_rows', outputRows, 0, rows);
  checkInteger('The number of earlier tokens', earlierTokens.length, ...exactly(Math.min(lookBack, position)));
  checkInteger('The number of lists of pages', chunk.pages.length, ...exactly(pagedGroups(plan).length));
  checkInteger('The number of hidden states', hidden.length, 0, Object.keys(snapshots).length);
  for (const each of hidden) checkInteger('The rows of a hidden state', each.rows, 1, rows);
  return {
    tokens: readNumbers('A token', chunk.tokens, plan.tokenLimit - 1),
    position,
    earlierTokens: readNumbers('A token', earlierTokens, plan.tokenLimit - 1),
    variant: optional('variant', chunk.variant),
    pages: pagedGroups(plan).map((group, index) => readPages(chunk, index, group, stage.limits.pageTokens)),
    state: stage.loaded.stateBytes > 0 ? readState(chunk, stage.limits.journalRows) : undefined,
    carried: floatsOf('carried', chunk.carried, rows * (Object.values(inputs).at(0) ?? 0)),
    outputRows,
    hidden: hidden.map((each) => ({ layer: readLayer(each.layer, plan), rows: each.rows })),
  };
}

/** They must reach from the first position that the chunk sees to the last that it writes. */
function readPages(
  { pages: lists, position, tokens }: WireChunk,
  index: number,
  group: CacheGroup,
  pageTokens: number,
): NativePages {
  const { firstPage, pages, copyFrom } = lists[index];
  const firstInSight = group.kind === 'window' ? Math.max(0, position + 1 - group.window) : 0;
  checkInteger('first_page', firstPage, 0, Math.floor(firstInSight / pageTokens));
  checkInteger('The number of pages', pages.length, Math.ceil((position + tokens.length) / pageTokens) - firstPage);
  return { firstPage, pages: readNumbers('A page', pages), copyFrom: optional('copy_from', copyFrom) };
}

function readState({ state, tokens }: WireChunk, journalRows: number): ChunkState {
  if (!state) throw invalidArgument('state', 'given for recurrent layers', state);
  const { from, replay, to, journal } = state;
  checkInteger('replay', replay, 0, from === undefined ? 0 : journalRows);
  if (journal) checkInteger('The rows of a journal', tokens.length, 1, journalRows);
  return { from: optional('from', from), replay, to: readNumber('to', to), journal };
}

export function readFree(
  { group, numbers }: NonNullable<SessionRequest['free']>,
  plan: Plan,
): [number | undefined, Int32Array] {
  if (group !== undefined) checkInteger('group', group, 0, pagedGroups(plan).length - 1);
  return [group, readNumbers('A page or a state', numbers)];
}

export function readChanges({ lowRanks, steerings }: AddToVariant, plan: Plan): StageChanges {
  checkInteger('The number of changes', Math.max(lowRanks.length, steerings.length), 0, MOST_CHANGES);
  return {
    lowRanks: lowRanks.map(({ weight, rank, scale, down, up }) => {
      checkInteger('weight', weight, 0, plan.weights.length - 1);
      checkInteger('rank', rank, 1);
      checkNumber('scale', scale);
      const { rows, columns } = plan.weights[weight];
      return { weight, rank, scale, down: floatsOf('down', down, rank * columns), up: floatsOf('up', up, rows * rank) };
    }),
    steerings: steerings.map(({ layer, vector }) => ({
      layer: readLayer(layer, plan),
      vector: floatsOf('vector', vector, plan.buffers.hidden),
    })),
  };
}

function exactly(count: number): [number, number] {
  return [count, count];
}
