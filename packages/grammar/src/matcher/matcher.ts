import { isWellFormed } from '../language/char-set';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { liveEdgesOf } from '../language/liveness';
import type { Work } from '../work';
import { ByteAutomaton, MAX_STATES } from './byte-automaton';
import { plainRun } from './plain-text';
import { advance, isWhole, startOf, type Position } from './position';
import type { TokenTrie } from './token-trie';
import type { Vocabulary } from './vocabulary';

/** A mask is kept if its walk went through this many nodes. A cheaper one is made again. */
const NODES_WORTH_KEEPING = 256;

const MAX_KEPT_MASKS = 128;

/** About what a language costs, with its edges and its entries in the caches. */
const BYTES_PER_LANGUAGE = 400;

/** What a grammar may remember before it starts afresh. That costs some time, and changes no mask. */
const MAX_BYTES = 64 << 20;

/** The same for a grammar that waits in the cache. */
const MAX_IDLE_BYTES = 4 << 20;

/** A longer text is read in pieces, each on its own allowance of steps, so that it fares as its tokens would. */
const BYTES_AT_ONCE = 4;

interface KeptMask {
  readonly mask: Uint32Array;
  /** The trie that was walked, and its nodes at which the language ended. */
  readonly trie: TokenTrie;
  readonly exits: readonly number[];
}

/** One grammar with one vocabulary. All that it remembers is cache, so any number of generations can share it. */
export class Matcher {
  readonly start: Position;
  private automaton: ByteAutomaton;
  /** The least recently used first. */
  private readonly masks = new Map<Language, KeptMask>();

  constructor(
    private readonly languages: Languages,
    root: Language,
    readonly vocabulary: Vocabulary,
  ) {
    this.start = startOf(root);
    this.automaton = new ByteAutomaton(languages);
  }

  /** An estimate of the memory that it holds. */
  get bytes(): number {
    const maskBytes = 4 * this.vocabulary.maskLength * this.masks.size;
    return this.languages.size * BYTES_PER_LANGUAGE + this.automaton.table.byteLength + maskBytes;
  }

  /** The position after some more bytes, or undefined if the grammar does not allow them. */
  after(position: Position, bytes: Uint8Array): Position | undefined {
    if (bytes.length <= BYTES_AT_ONCE) return this.run(() => advance(this.languages, position, bytes));
    let reached: Position | undefined = position;
    for (let start = 0; reached && start < bytes.length; start += BYTES_AT_ONCE)
      reached = this.after(reached, bytes.subarray(start, start + BYTES_AT_ONCE));
    return reached;
  }

  /** Whether a text is a whole one of the grammar. */
  *accepts(text: string): Work<boolean> {
    const bytes = Buffer.from(text);
    let position = isWellFormed(text) ? this.start : undefined;
    for (let start = 0; position && start < bytes.length; start += BYTES_AT_ONCE) {
      position = this.after(position, bytes.subarray(start, start + BYTES_AT_ONCE));
      yield;
    }
    return position !== undefined && isWhole(position);
  }

  /** Writes a bit for each token, which is set if the grammar allows its bytes next. */
  fillMask(position: Position, mask: Uint32Array): void {
    this.run(() => {
      this.fillFromAutomaton(position, mask);
      if (!this.automaton.hasRecall) return;
      const { quoteTokens, bytes } = this.vocabulary;
      for (const token of quoteTokens)
        if (advance(this.languages, position, bytes[token])) mask[token >> 5] |= 1 << token;
    });
  }

  /** The text that every continuation begins with, up to `most` characters. */
  forcedText(position: Position, most: number): string {
    if (position.partial) return '';
    return this.run(() => {
      let text = '';
      for (let { language } = position; text.length < most && !language.hasEmpty && !language.awaitsString;) {
        const edges = liveEdgesOf(this.languages, language);
        if (edges.length !== 1 || edges[0].low !== edges[0].high) break;
        text += String.fromCodePoint(edges[0].low);
        language = edges[0].next;
      }
      return text;
    });
  }

  /** Whether some token begins with `prefix`, and goes on with bytes that the grammar allows at `position`. */
  hasTokenAcross(prefix: Uint8Array, position: Position): boolean {
    return this.run(() =>
      this.vocabulary.allTokens.extends(prefix, this.automaton, this.automaton.stateAt(position.language)),
    );
  }

  /** Called when a user has finished with it. */
  trim(): void {
    if (this.bytes > MAX_IDLE_BYTES) this.forget();
  }

  /** The tokens inside a string are the same wherever it stands. Only those that go on past its end depend on that. */
  private fillFromAutomaton({ language, partial }: Position, mask: Uint32Array): void {
    const { languages, automaton } = this;
    if (partial) {
      this.vocabulary.allTokens.fill(automaton, automaton.stateAt(language, partial), mask.fill(0), []);
      return;
    }
    const head = languages.headOf(language);
    if (head.form.kind !== 'quoted') {
      this.fillWithin(language, mask);
      return;
    }
    const { trie, exits } = this.fillWithin(head, mask);
    trie.fillAfter(exits, automaton, automaton.stateAt(languages.tailOf(language)), mask);
  }

  /** Writes the mask of the tokens that begin a text of a language. */
  private fillWithin(language: Language, mask: Uint32Array): Omit<KeptMask, 'mask'> {
    const { masks, automaton, vocabulary } = this;
    const kept = masks.get(language);
    if (kept) {
      masks.delete(language);
      masks.set(language, kept);
      mask.set(kept.mask);
      return kept;
    }

    const run = plainRun(this.languages, language);
    if (run === undefined) mask.fill(0);
    else mask.set(vocabulary.plainMasks[run]);
    const trie = run === undefined ? vocabulary.allTokens : vocabulary.otherTokens;
    const exits: number[] = [];
    const nodes = trie.fill(automaton, automaton.stateAt(language), mask, exits);
    if (nodes >= NODES_WORTH_KEEPING) masks.set(language, { mask: mask.slice(), trie, exits });
    if (masks.size > MAX_KEPT_MASKS) masks.delete(masks.keys().next().value as Language);
    return { trie, exits };
  }

  private run<T>(work: () => T): T {
    if (this.automaton.size > MAX_STATES / 2 || this.bytes > MAX_BYTES) this.forget();
    return this.languages.budget.run(work);
  }

  private forget(): void {
    this.languages.forget();
    this.masks.clear();
    this.automaton = new ByteAutomaton(this.languages);
  }
}
