/** The bytes of a saved cache: whole, or as a stream such as a file's. */
export type CacheSource = Uint8Array | AsyncIterable<Uint8Array>;

/**
 * Why a saved cache was not used.
 *
 * - `'unreadable'`: its source failed, as the stream of a missing file does.
 * - `'damaged'`: it is cut short or changed, or is some other file.
 * - `'stale'`: its tokens are not the start of these.
 * - `'incompatible'`: it is from another model, backend or release, or this backend loads no caches.
 * - `'no-memory'`: there is no room for it now.
 */
export type CacheRefusal = 'unreadable' | 'damaged' | 'stale' | 'incompatible' | 'no-memory';

/** What came of loading a saved cache. */
export interface CacheLoad {
  /** How many tokens need not be evaluated again. */
  readonly tokens: number;
  /** Set if the cache was ignored. */
  readonly ignored?: CacheRefusal;
}
