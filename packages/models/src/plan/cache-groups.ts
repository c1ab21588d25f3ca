/** What one attention layer keeps for each position: a key and a value for each head. */
export interface KvShape {
  /** How many key heads there are. */
  readonly heads: number;
  /** The width of a head. */
  readonly headSize: number;
  /** The width of a head's value, where that differs. */
  readonly valueSize?: number;
  /** Set for an indexer's cache, which no attention may share. */
  readonly isIndex?: boolean;
}

/** What one operation keeps in a recurrent state, counted in floats. */
export interface StateShape {
  /** What it remembers of the rows so far. */
  readonly memory: number;
  /** One row of its inputs, as a journal holds it. */
  readonly journalRow: number;
}

/**
 * Caches that are kept and let go together, whatever their widths. `full` keeps every position, `window` the last
 * `window` of them, and `state` a summary of fixed size.
 */
export type CacheGroup =
  | { readonly kind: 'full'; readonly parts: readonly KvShape[] }
  | { readonly kind: 'window'; readonly window: number; readonly parts: readonly KvShape[] }
  | { readonly kind: 'state'; readonly parts: readonly StateShape[] };

/** Where an operation's cache lies. */
export interface CachePart {
  /** An index into the plan's `cacheGroups`. */
  readonly group: number;
  /** An index into that group's `parts`. */
  readonly part: number;
}

/** What one operation keeps. */
export interface Kept {
  /** Operations that give the same name have the same cache. */
  readonly name?: string;
  /** How many positions it sees, if not all. */
  readonly window?: number;
  /** Whether it only reads what an earlier operation kept. */
  readonly onlyReads?: boolean;
  readonly shape: KvShape | StateShape;
}

/** One cache, which one operation or several use. */
export interface Cache {
  readonly shape: KvShape | StateShape;
  /** The most positions that any of them sees. */
  window: number;
}

/** Sorts a plan's caches into groups. A window that holds a whole context never lets anything go, and so is `full`. */
export function groupCaches(
  caches: readonly Cache[],
  contextLength: number,
): { groups: CacheGroup[]; places: Map<Cache, CachePart> } {
  const groups: CacheGroup[] = [];
  const places = new Map<Cache, CachePart>();
  function addGroup(kind: Pick<CacheGroup, 'kind'> & { window?: number }, members: readonly Cache[]): void {
    if (members.length === 0) return;
    members.forEach((cache, part) => places.set(cache, { group: groups.length, part }));
    groups.push({ ...kind, parts: members.map(({ shape }) => shape) } as CacheGroup);
  }

  const paged = caches.filter(({ shape }) => 'heads' in shape);
  const sliding = paged.filter(({ window }) => window < contextLength);
  const full = paged.filter(({ window }) => window >= contextLength);
  const recurrent = caches.filter(({ shape }) => 'memory' in shape);
  addGroup({ kind: 'full' }, full);
  for (const window of new Set(sliding.map((cache) => cache.window))) {
    const members = sliding.filter((cache) => cache.window === window);
    addGroup({ kind: 'window', window }, members);
  }
  addGroup({ kind: 'state' }, recurrent);
  return { groups, places };
}
