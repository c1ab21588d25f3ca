import { LAST_CHAR } from '../language/char-set';
import { edgesOf, firstEdgeFrom } from '../language/edges';
import type { Edge, Language } from '../language/language';
import type { Languages } from '../language/languages';
import { isLive } from '../language/liveness';
import { tooLarge } from '../limits';
import { addByte, liveEdgeFor, type PartialChar } from './utf8';

/** The entries of the table that mean the same in every automaton. */
export const enum Transition {
  /** It has not been worked out yet. */
  Unknown,
  /** The grammar does not allow the byte. */
  Dead,
  /** The state of the empty language: the text is whole, and nothing may follow. */
  Ended,
}

/** The table holds states in 16 bits. */
export const MAX_STATES = 0x10000;

/** Runs of first bytes after which any continuation bytes are UTF-8, with the characters that they begin. */
const LEAD_RUNS = [
  { first: 0xc2, last: 0xdf, chars: { low: 0x80, high: 0x7ff, missing: 1 } },
  { first: 0xe1, last: 0xec, chars: { low: 0x1000, high: 0xcfff, missing: 2 } },
];

/** Between two characters, or inside one with the edges that it is to take. */
type State = Language | { readonly edges: readonly Edge[]; readonly partial: PartialChar };

/** A grammar as a deterministic automaton over bytes. Its states and transitions are made when they are first needed. */
export class ByteAutomaton {
  /** The state after a byte, at `state << 8 | byte`. `resolve` may replace the array with a larger one. */
  table = new Uint16Array(64 << 8);
  /** Whether some state stops short at a `recall`, beyond which only a `Position` can go. */
  hasRecall = false;
  /** The first two numbers stand for no state. */
  private readonly states = new Array<State>(2);
  /** By a language's id, and by how many bytes of any character come before that language. */
  private readonly known = new Map<number, number>();

  constructor(private readonly languages: Languages) {
    this.states[Transition.Ended] = languages.empty;
    this.known.set(keyOf(languages.empty, 0), Transition.Ended);
  }

  get size(): number {
    return this.states.length;
  }

  stateAt(language: Language, partial?: PartialChar): number {
    return partial ? this.stateAfter(edgesOf(this.languages, language), partial) : this.stateBefore(language, 0);
  }

  /** Works out a transition, and writes it into the table along with those of the bytes that must behave alike. */
  resolve(state: number, byte: number): number {
    const { languages } = this;
    const from = this.states[state];
    if ('partial' in from) {
      const char = addByte(from.partial, byte);
      const next = char ? this.stateAfter(from.edges, char) : Transition.Dead;
      const takesAnyBytes = from.edges[0].low === 0 && from.edges[0].high === LAST_CHAR;
      return char && takesAnyBytes ? this.fill(state, 0x80, 0xbf, next) : this.fill(state, byte, byte, next);
    }

    const edges = edgesOf(languages, from);
    const index = firstEdgeFrom(edges, Math.min(byte, 0x80));
    const gapStart = index === 0 ? 0 : edges[index - 1].high + 1;
    if (index === edges.length) return this.fill(state, gapStart, 0xff, Transition.Dead);
    if (byte >= 0x80) return this.resolveBeyondAscii(state, edges, byte);
    const { low, high, next } = edges[index];
    if (byte < low) return this.fill(state, gapStart, Math.min(low - 1, 0x7f), Transition.Dead);
    return this.fill(
      state,
      low,
      Math.min(high, 0x7f),
      isLive(languages, next) ? this.stateBefore(next, 0) : Transition.Dead,
    );
  }

  private resolveBeyondAscii(state: number, edges: readonly Edge[], byte: number): number {
    if (byte < LEAD_RUNS[0].first) return this.fill(state, 0x80, LEAD_RUNS[0].first - 1, Transition.Dead);
    for (const { first, last, chars } of LEAD_RUNS) {
      const edge = first <= byte && byte <= last ? liveEdgeFor(this.languages, edges, chars) : undefined;
      if (edge && covers(edge, chars)) return this.fill(state, first, last, this.stateBefore(edge.next, chars.missing));
    }
    const char = addByte(undefined, byte);
    return this.fill(state, byte, byte, char ? this.stateAfter(edges, char) : Transition.Dead);
  }

  private fill(state: number, low: number, high: number, next: number): number {
    if (low === high) this.table[(state << 8) | low] = next;
    else this.table.fill(next, (state << 8) + low, (state << 8) + high + 1);
    return next;
  }

  /** The state after some or all of the bytes of a character. */
  private stateAfter(edges: readonly Edge[], char: PartialChar): number {
    this.languages.budget.spend(1 / 8);
    const edge = liveEdgeFor(this.languages, edges, char);
    if (!edge) return Transition.Dead;
    const isSettled = covers(edge, char) && char.high - char.low + 1 === span(char.missing);
    return isSettled ? this.stateBefore(edge.next, char.missing) : this.add({ edges, partial: char });
  }

  /** The state from which any `missing` continuation bytes lead to a language. */
  private stateBefore(next: Language, missing: number): number {
    const key = keyOf(next, missing);
    let state = this.known.get(key);
    if (state !== undefined) return state;
    if (missing === 0) {
      state = this.add(next);
    } else {
      const partial = { low: 0, high: span(missing) - 1, missing };
      state = this.add({ edges: [{ low: 0, high: LAST_CHAR, next }], partial });
    }
    this.known.set(key, state);
    this.hasRecall ||= next.awaitsString;
    return state;
  }

  private add(state: State): number {
    this.languages.budget.spend();
    // The matcher starts afresh when half of the states are taken, so one mask has made the other half.
    if (this.states.length === MAX_STATES) throw tooLarge(MAX_STATES / 2, 'states for one mask');
    if (this.states.length << 8 === this.table.length) {
      const table = new Uint16Array(2 * this.table.length);
      table.set(this.table);
      this.table = table;
    }
    return this.states.push(state) - 1;
  }
}

function keyOf({ id }: Language, missing: number): number {
  return id * 4 + missing;
}

/** How many characters some continuation bytes can tell apart. */
function span(bytes: number): number {
  return 1 << (6 * bytes);
}

function covers(edge: Edge, { low, high }: PartialChar): boolean {
  return edge.low <= low && high <= edge.high;
}
