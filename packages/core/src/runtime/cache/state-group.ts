import type { CacheUsage } from '../../contract/scheduling';
import type { EngineBlocks } from '../engine';
import type {
  BlockPlace,
  CacheGroup,
  ChunkCaches,
  ChunkKind,
  ChunkOutcome,
  HeldBlock,
  Restoration,
  SequencePart,
  StepExtent,
} from './cache-group';
import type { Prefix, PrefixIndex } from './prefix-index';
import { isLive, StatePool, type Hold, type State } from './state-pool';

/** Checkpoints closer than this are not worth their memory, unless the sequence keeps missing them. */
const CHECKPOINT_ROWS = 64;

export interface StateSettings {
  readonly pageTokens: number;
  readonly stateBytes: number;
  readonly journalRows: number;
  readonly mostIdleBytes: number;
  readonly index: PrefixIndex;
  readonly blocks?: EngineBlocks;
  readonly onFree: (states: number[]) => void;
}

/** The recurrent layers, whose state has a fixed size. It can go on only from where a state was kept. */
export class StateGroup implements CacheGroup {
  readonly boundBy = 'liveStateBytes';
  readonly pageBytes = 0;
  readonly pool: StatePool;
  /** The prefix cache's states, each at the end of a page. */
  private readonly cached = new Map<Prefix, Hold>();

  constructor(readonly settings: StateSettings) {
    this.pool = new StatePool(settings.onFree);
  }

  get heldBytes(): number {
    return this.pool.pinnedStates * this.settings.stateBytes;
  }

  get idleBytes(): number {
    return this.pool.checkpoints * this.settings.stateBytes;
  }

  get mostIdleBytes(): number {
    return this.settings.mostIdleBytes;
  }

  get usage(): Partial<CacheUsage> {
    const { pinnedStates: states, checkpoints } = this.pool;
    return { states, checkpoints, stateBytes: this.heldBytes + this.idleBytes };
  }

  bytesFor(): number {
    return this.settings.stateBytes;
  }

  open(): SequencePart {
    return new StatePart(this);
  }

  evict(bytes: number): void {
    this.pool.evict(Math.ceil(bytes / this.settings.stateBytes));
  }

  forget(prefix: Prefix): void {
    this.pool.drop(this.cached.get(prefix));
  }

  find(prefix: Prefix): Hold | undefined {
    return this.cached.get(prefix);
  }

  /** Takes over a pinned hold. */
  asBlock(hold: Hold): HeldBlock {
    const blocks = this.settings.blocks as EngineBlocks;
    const { id, first } = hold.state;
    return {
      first,
      end: hold.last,
      bytes: this.settings.stateBytes,
      read: () => blocks.read(id, hold.last - first),
      write: (bytes) => blocks.write(id, bytes),
      release: () => this.pool.drop(hold),
    };
  }

  /** Puts a state that stands for a prefix of `length` into the prefix cache. */
  list(state: State, prefix: Prefix, length: number): Hold {
    const hold = this.pool.hold(state, length);
    this.cached.set(prefix, hold);
    this.settings.index.retain(prefix);
    hold.onDrop = (): void => {
      this.cached.delete(prefix);
      this.settings.index.release(prefix);
    };
    return hold;
  }
}

/**
 * The recurrent states of one sequence, oldest first. The last is where it goes on from. The others are checkpoints,
 * which thin out with age: going back `d` rows evaluates at most `d` again, or {@link CHECKPOINT_ROWS}.
 */
class StatePart implements SequencePart {
  private holds: Hold[] = [];
  /** The states that the chunk in flight writes. */
  private reserved: Hold[] = [];
  /** The last state that its short steps gave to the prefix cache. Each replaces the one before. */
  private listed?: Hold;
  /** How often it went back a few rows and found no state there, as a draft model does after every wrong guess. */
  private nearMisses = 0;
  private readonly pool: StatePool;
  private readonly settings: StateSettings;

  constructor(private readonly group: StateGroup) {
    this.pool = group.pool;
    this.settings = group.settings;
  }

  get heldBytes(): number {
    return this.holds.filter((hold) => hold.isPinned).length * this.settings.stateBytes;
  }

  fork(): SequencePart {
    const fork = new StatePart(this.group);
    fork.holds = this.holds.filter(isLive).map(({ state, last }) => this.pool.hold(state, last, true));
    return fork;
  }

  cutTo(length: number): number {
    const distance = this.length - length;
    for (const hold of this.holds) {
      if (hold.state.first > length || length === 0) this.pool.drop(hold);
      hold.last = Math.min(hold.last, length);
    }
    this.thinCheckpoints(Infinity);
    if (this.length < length && distance <= this.settings.journalRows) this.nearMisses++;
    return this.length;
  }

  reusablePages(prefixes: readonly Prefix[]): number {
    return prefixes.findLastIndex((prefix) => this.group.find(prefix)) + 1;
  }

  reuse(prefixes: readonly Prefix[], _: number, step: StepExtent): void {
    const { state, last } = this.group.find(prefixes[prefixes.length - 1]) as Hold;
    this.holds.push(this.pool.hold(state, last, true));
    this.thinCheckpoints(step.committed);
  }

  bytesNeeded(): number {
    return this.reserved.length > 0 ? 0 : this.settings.stateBytes;
  }

  /** A state with a journal can stand for the end of a page in its middle. */
  needsPageEnd(rows: number, kind: ChunkKind): boolean {
    const { mostIdleBytes, stateBytes } = this.settings;
    return !this.hasJournal(rows, kind) && mostIdleBytes >= stateBytes;
  }

  reserve(chunk: ChunkCaches, rows: number, kind: ChunkKind): void {
    const { length } = this;
    const from = this.holds.at(-1)?.state;
    const journal = this.hasJournal(rows, kind);
    const allocate = (): Hold => this.pool.allocate(journal ? length : length + rows, length + rows);
    this.reserved = kind === 'repeating' ? [allocate(), allocate()] : [allocate()];
    const [to, spare] = this.reserved.map(({ state }) => state.id);
    chunk.state = { from: from?.id, replay: length - (from?.first ?? 0), to, journal, spare };
  }

  settle({ length, step, prefixes, earlierPrefixes }: ChunkOutcome): void {
    // A batch that repeats writes its two states in turn, and may end early.
    const [written] = this.reserved.splice((length - this.length - 1) % this.reserved.length, 1);
    this.abandon();
    const { state } = written;
    state.first = Math.min(state.first, length);
    written.last = length;
    this.holds.push(written);
    this.thinCheckpoints(step.committed);

    const prefix = prefixes.at(-1);
    const pageEnd = prefixes.length * this.settings.pageTokens;
    if (!prefix || prefixes.length === earlierPrefixes || state.first > pageEnd || this.group.find(prefix)) return;
    const listed = this.group.list(state, prefix, pageEnd);
    if (step.rows > this.settings.journalRows) return;
    this.pool.drop(this.listed);
    this.listed = listed;
  }

  abandon(): void {
    for (const hold of this.reserved.splice(0)) this.pool.drop(hold);
  }

  holdBlocks(): HeldBlock[] {
    return this.holds.filter(isLive).map(({ state, last }) => this.group.asBlock(this.pool.hold(state, last, true)));
  }

  restore(places: readonly BlockPlace[], length: number): Restoration | undefined {
    const isInOrder = ({ first, end }: BlockPlace, at: number): boolean =>
      first <= end && end - first <= this.settings.journalRows && end <= (places[at + 1]?.end ?? length);
    if (places.at(-1)?.end !== length || !places.every(isInOrder)) return undefined;
    const made = places.map(({ first, end }) => this.pool.allocate(first, end));
    const adopt = (): void => {
      this.holds = made.map(({ state, last }) => this.pool.hold(state, last, true));
      this.thinCheckpoints(Infinity);
    };
    return { blocks: made.map((hold) => this.group.asBlock(hold)), adopt };
  }

  private get length(): number {
    return this.holds.at(-1)?.last ?? 0;
  }

  /** Another entry writes only a part of the state, which must never stand for the position before its rows. */
  private hasJournal(rows: number, kind: ChunkKind): boolean {
    return kind === 'plain' && rows <= this.settings.journalRows;
  }

  /** Pins the last state, and those that a short commit or a failure would go back to. Then thins the others. */
  private thinCheckpoints(committed: number): void {
    const holds = this.holds.filter(isLive);
    const end = holds.at(-1)?.last ?? 0;
    const closest = this.nearMisses > 1 ? 1 : CHECKPOINT_ROWS;
    /** Where the next state that stays begins. */
    let next = Infinity;
    for (const [index, hold] of [...holds.entries()].reverse()) {
      const isNearCommit = next > committed && hold.state.first <= committed + this.settings.journalRows;
      const isNeeded = next === Infinity || isNearCommit;
      const gapWithout = next - (index > 0 ? holds[index - 1].last : 0);
      if (isNeeded || gapWithout > Math.max(closest, end - next)) {
        this.pool.pin(hold, isNeeded);
        next = hold.state.first;
      } else {
        this.pool.drop(hold);
      }
    }
    this.holds = holds.filter(isLive);
  }
}
