import { codeUnitsOf, LAST_CHAR } from './char-set';
import type { Edge, Language } from './language';
import type { Languages } from './languages';

/** What may be left of a language after one character. An edge may lead to a language that is not live. */
export function edgesOf(languages: Languages, language: Language): readonly Edge[] {
  let edges = languages.edges.get(language);
  if (!edges) {
    edges = derive(languages, language);
    languages.edges.set(language, edges);
    languages.budget.spend(1 + (edges.length >> 2));
  }
  return edges;
}

/** The index of the first edge that ends at `char` or later, or the number of edges if there is none. */
export function firstEdgeFrom(edges: readonly Edge[], char: number): number {
  let first = 0;
  let end = edges.length;
  while (first < end) {
    const middle = (first + end) >> 1;
    if (edges[middle].high < char) first = middle + 1;
    else end = middle;
  }
  return first;
}

/** What is left of a language after one character. */
function after(languages: Languages, language: Language, char: number): Language {
  const edges = edgesOf(languages, language);
  const index = firstEdgeFrom(edges, char);
  return index < edges.length && edges[index].low <= char ? edges[index].next : languages.none;
}

/** Whether a text is in a language that has no `recall`. */
export function matches(languages: Languages, language: Language, text: string): boolean {
  languages.budget.spend(text.length >> 3);
  let left = language;
  for (const char of text) left = after(languages, left, char.codePointAt(0) as number);
  return left.hasEmpty;
}

/** The language that `make` gives, which is built only when the text reaches it. It must have a text. */
export function deferred(languages: Languages, hasEmpty: boolean, make: () => Language): Language {
  return languages.lazy(hasEmpty, () => edgesOf(languages, make()));
}

function derive(languages: Languages, language: Language): readonly Edge[] {
  const { form } = language;
  switch (form.kind) {
    case 'empty':
    case 'recall':
      return [];
    case 'chars':
      return form.set.map((range) => ({ low: range[0], high: range[1], next: languages.empty }));
    case 'text': {
      const char = form.text.codePointAt(form.offset) as number;
      const next = languages.textFrom(form.text, form.offset + codeUnitsOf(char), form.length - 1);
      return [{ low: char, high: char, next }];
    }
    case 'then':
      if (form.first.hasEmpty || form.first.form.kind === 'or') return deriveStacks(languages, language);
      return followedBy(languages, edgesOf(languages, form.first), form.rest);
    case 'or':
      return deriveStacks(languages, language);
    case 'repeat': {
      const { of, min, max } = form;
      return followedBy(languages, edgesOf(languages, of), languages.repeat(of, Math.max(0, min - 1), max - 1));
    }
    case 'sized':
      return mapEdges(languages, edgesOf(languages, form.of), (next) =>
        languages.sized(next, Math.max(0, form.min - 1), form.max - 1),
      );
    case 'not':
      return overlay(languages, [edgesOf(languages, languages.all), edgesOf(languages, form.of)], (nexts) =>
        languages.not(nexts.at(1) ?? languages.none),
      );
    case 'and': {
      const lists = form.parts.map((part) => edgesOf(languages, part));
      return overlay(languages, lists, (nexts) =>
        nexts.length < lists.length ? languages.none : languages.and(nexts),
      );
    }
    case 'lazy':
    case 'quoted':
      return form.expand();
  }
}

/**
 * Gathers every head that could read the next character, also those beneath heads that may be empty. Each head then
 * reads it once for all the stacks that it tops, which keeps an ambiguous grammar from taking exponential time.
 */
function deriveStacks(languages: Languages, start: Language): readonly Edge[] {
  const tailsByHead = new Map<Language, Language[]>();
  const stacks = new Set([start]);
  // The set grows while it is read.
  for (const stack of stacks) {
    const head = languages.headOf(stack);
    const tail = languages.tailOf(stack);
    if (head.form.kind === 'or') {
      for (const part of head.form.parts) stacks.add(languages.then(part, tail));
      languages.budget.spend(head.form.parts.length / 8);
    } else if (head !== languages.empty) {
      const tails = tailsByHead.get(head);
      if (tails) tails.push(tail);
      else tailsByHead.set(head, [tail]);
      if (head.hasEmpty) stacks.add(tail);
    }
  }
  languages.budget.spend(stacks.size / 2);
  const lists: Edge[][] = [];
  for (const [head, tails] of tailsByHead)
    lists.push(followedBy(languages, edgesOf(languages, head), languages.or(tails)));
  return lists.length === 1 ? lists[0] : overlay(languages, lists, (nexts) => languages.or(nexts));
}

/** Puts `rest` after each alternative by itself, so that a state is always a flat choice of stacks. */
function followedBy(languages: Languages, edges: readonly Edge[], rest: Language): Edge[] {
  return mapEdges(languages, edges, (next) =>
    next.form.kind === 'or'
      ? languages.or(next.form.parts.map((part) => languages.then(part, rest)))
      : languages.then(next, rest),
  );
}

/** The same characters, leading to other languages. */
function mapEdges(languages: Languages, edges: readonly Edge[], change: (next: Language) => Language): Edge[] {
  const changed: Edge[] = [];
  let [from, to] = [languages.none, languages.none];
  for (const { low, high, next } of edges) {
    // Neighbours often lead to the same place.
    if (next !== from) to = change((from = next));
    if (to !== languages.none) addEdge(changed, low, high, to);
  }
  return changed;
}

/** Cuts the characters wherever one of the lists changes, and combines where the lists lead in each piece. */
function overlay(
  languages: Languages,
  lists: readonly (readonly Edge[])[],
  combine: (nexts: Language[]) => Language,
): Edge[] {
  const edges: Edge[] = [];
  const indices = lists.map(() => 0);
  for (let low = 0; low <= LAST_CHAR;) {
    let high = LAST_CHAR;
    const nexts: Language[] = [];
    for (let list = 0; list < lists.length; list++) {
      if (indices[list] === lists[list].length) continue;
      if (lists[list][indices[list]].high < low && ++indices[list] === lists[list].length) continue;
      const edge = lists[list][indices[list]];
      if (edge.low <= low) nexts.push(edge.next);
      high = Math.min(high, edge.low <= low ? edge.high : edge.low - 1);
    }
    languages.budget.spend((4 + lists.length) / 32);
    const next = nexts.length === 0 ? languages.none : combine(nexts);
    if (next !== languages.none) addEdge(edges, low, high, next);
    low = high + 1;
  }
  return edges;
}

function addEdge(edges: Edge[], low: number, high: number, next: Language): void {
  const last = edges.length > 0 ? edges[edges.length - 1] : undefined;
  if (last?.next === next && last.high === low - 1) edges[edges.length - 1] = { low: last.low, high, next };
  else edges.push({ low, high, next });
}
