/* eslint-disable @typescript-eslint/no-unsafe-enum-comparison -- A table entry is a `Transition` or any other state. */
import type { Token } from '@tokenstep/core';
import type { Work } from '../work';
import { Transition, type ByteAutomaton } from './byte-automaton';

/** The layout of a node. Unlike constants, an enum's members are still literals after bundling, which the walk needs. */
const enum Field {
  /** Its byte, and above that its depth. */
  ByteAndDepth,
  /** The index after its subtree. */
  End,
  Token,
  Count,
}

/**
 * The bytes of some tokens, as a tree whose nodes lie in one array in depth-first order. A walk reads it from left to
 * right, and jumps over the subtree of each byte that the grammar does not allow.
 */
export class TokenTrie {
  /** The automaton's state before the byte at each depth, during a walk. */
  private readonly states: Int32Array;

  /** @param noToken - The token of the nodes at which none ends. A mask has a spare bit for it. */
  private constructor(
    private readonly nodes: Int32Array,
    private readonly noToken: Token,
    longest: number,
  ) {
    this.states = new Int32Array(longest + 1);
  }

  /** @param vocabulary - The bytes of every token, of which the trie holds `tokens`. */
  static *of(vocabulary: readonly Uint8Array[], tokens: readonly Token[]): Work<TokenTrie> {
    const noToken = vocabulary.length;
    const capacity = tokens.reduce((sum, token) => sum + vocabulary[token].length, 1);
    // First a linked tree. Node 0 is the root, so 0 also stands for no node.
    const [firstChild, nextSibling] = [new Int32Array(capacity), new Int32Array(capacity)];
    const byteOf = new Uint8Array(capacity);
    const tokenOf = new Int32Array(capacity).fill(noToken);
    let count = 1;
    let longest = 0;

    function insert(token: Token): void {
      const bytes = vocabulary[token];
      longest = Math.max(longest, bytes.length);
      let parent = 0;
      for (let depth = 0; depth < bytes.length; depth++) {
        let [node, last] = [firstChild[parent], 0];
        // Two tokens may have the same bytes. The second then gets a node of its own.
        const needsFreeNode = depth === bytes.length - 1;
        while (node !== 0 && (byteOf[node] !== bytes[depth] || (needsFreeNode && tokenOf[node] !== noToken))) {
          last = node;
          node = nextSibling[node];
        }
        if (node === 0) {
          node = count++;
          byteOf[node] = bytes[depth];
          if (last === 0) firstChild[parent] = node;
          else nextSibling[last] = node;
        }
        parent = node;
      }
      tokenOf[parent] = token;
    }

    for (let index = 0; index < tokens.length; index++) {
      insert(tokens[index]);
      if (index % 256 === 0) yield;
    }

    const nodes = new Int32Array((count - 1) * Field.Count);
    /** The nodes above the one being written, and where each was written. */
    const open: { node: number; at: number }[] = [];
    let end = 0;
    for (let node = firstChild[0]; node !== 0 || open.length > 0;) {
      if (node === 0) {
        const closed = open.pop() as { node: number; at: number };
        nodes[closed.at + Field.End] = end;
        node = nextSibling[closed.node];
        continue;
      }
      nodes[end + Field.ByteAndDepth] = byteOf[node] | (open.length << 8);
      nodes[end + Field.Token] = tokenOf[node];
      open.push({ node, at: end });
      end += Field.Count;
      node = firstChild[node];
      if (end % 4096 === 0) yield;
    }
    return new TokenTrie(nodes, noToken, longest);
  }

  /**
   * Sets the bit of each token that the automaton allows in `state`, and gives the number of nodes that it allowed.
   *
   * @param exits - Collects the nodes at which the automaton's text has ended, and a token goes on.
   */
  fill(automaton: ByteAutomaton, state: number, mask: Uint32Array, exits: number[]): number {
    this.states[0] = state;
    return this.walk(automaton, 0, this.nodes.length, mask, exits);
  }

  /** Sets the bit of each token that goes on from one of `exits` with bytes that the automaton allows in `state`. */
  fillAfter(exits: readonly number[], automaton: ByteAutomaton, state: number, mask: Uint32Array): void {
    const { nodes, states } = this;
    const unused: number[] = [];
    for (const node of exits) {
      states[(nodes[node + Field.ByteAndDepth] >> 8) + 1] = state;
      this.walk(automaton, node + Field.Count, nodes[node + Field.End], mask, unused);
    }
  }

  /** Whether some token begins with `prefix`, and goes on with bytes that the automaton allows in `state`. */
  extends(prefix: Uint8Array, automaton: ByteAutomaton, state: number): boolean {
    const { nodes } = this;
    let [start, end] = [0, nodes.length];
    for (const byte of prefix) {
      while (start < end && (nodes[start + Field.ByteAndDepth] & 0xff) !== byte) start = nodes[start + Field.End];
      if (start === end) return false;
      end = nodes[start + Field.End];
      start += Field.Count;
    }
    const hasToken = (first: number, last: number, from: number): boolean => {
      for (let node = first; node < last; node = nodes[node + Field.End]) {
        const byte = nodes[node + Field.ByteAndDepth] & 0xff;
        const known = automaton.table[(from << 8) | byte];
        const next = known === Transition.Unknown ? automaton.resolve(from, byte) : known;
        if (next === Transition.Dead) continue;
        if (nodes[node + Field.Token] !== this.noToken || hasToken(node + Field.Count, nodes[node + Field.End], next))
          return true;
      }
      return false;
    };
    return hasToken(start, end, state);
  }

  /** Nearly all of a mask's time is spent in this loop. */
  private walk(automaton: ByteAutomaton, start: number, end: number, mask: Uint32Array, exits: number[]): number {
    const { nodes, states } = this;
    let { table } = automaton;
    let allowed = 0;
    for (let node = start; node < end;) {
      const byte = nodes[node + Field.ByteAndDepth] & 0xff;
      const depth = nodes[node + Field.ByteAndDepth] >> 8;
      let next = table[(states[depth] << 8) | byte];
      if (next === Transition.Unknown) {
        next = automaton.resolve(states[depth], byte);
        table = automaton.table;
      }
      if (next === Transition.Dead) {
        node = nodes[node + Field.End];
        continue;
      }
      const token = nodes[node + Field.Token];
      mask[token >> 5] |= 1 << token;
      if (next === Transition.Ended && nodes[node + Field.End] > node + Field.Count) exits.push(node);
      states[depth + 1] = next;
      node += Field.Count;
      allowed++;
    }
    mask[this.noToken >> 5] &= ~(1 << this.noToken);
    return allowed;
  }
}
