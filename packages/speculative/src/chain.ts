import type { Drafter } from '@tokenstep/core';

interface Link {
  readonly drafter: Drafter;
  readonly run: unknown;
  /** How much of the history is as this drafter last saw it, which may be several requests ago. */
  unchanged: number;
}

/** Asks each drafter in turn, and takes the first guess that is not empty. Put the cheapest first. */
export function chainDrafters(...drafters: readonly Drafter[]): Drafter;
/** The same for drafters that may be missing. It gives undefined if they all are. */
export function chainDrafters(...drafters: readonly (Drafter | undefined)[]): Drafter | undefined;
export function chainDrafters(...given: readonly (Drafter | undefined)[]): Drafter | undefined {
  const drafters = given.filter((drafter) => drafter !== undefined);
  if (given.length > 0 && drafters.length <= 1) return drafters.at(0);
  const chain: Drafter<Link[]> = {
    name: drafters.map(({ name = 'custom' }) => name).join('+'),
    check: (model) => drafters.forEach((drafter) => drafter.check?.(model)),
    async start(setup) {
      const links: Link[] = [];
      try {
        for (const drafter of drafters) links.push({ drafter, run: await drafter.start?.(setup), unchanged: 0 });
        return links;
      } catch (error) {
        disposeAll(links);
        throw error;
      }
    },
    async draft(request, links) {
      for (const link of links) link.unchanged = Math.min(link.unchanged, request.unchanged);
      for (const link of links) {
        const { drafter, run, unchanged } = link;
        link.unchanged = request.history.length;
        const guess = await drafter.draft({ ...request, unchanged }, run);
        if (guess.length > 0) return guess;
      }
      return [];
    },
    dispose: disposeAll,
  };
  return chain;
}

/** One that throws does not keep the rest from being disposed of. */
function disposeAll(links: readonly Link[]): void {
  if (links.length === 0) return;
  try {
    links[0].drafter.dispose?.(links[0].run);
  } finally {
    disposeAll(links.slice(1));
  }
}
