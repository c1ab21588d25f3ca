import { checkChoice, checkInteger } from '@tokenstep/core/authoring';

/** The bounds on what clients can make a handler do. */
export interface Limits {
  /** A larger body gets 413. Default: 8 MiB. */
  maxBodyBytes: number;
  /** The JSON of all of a request's schemas, those of its tools included. More gets 400. Default: 1 MiB. */
  maxSchemaBytes: number;
  /** How deep objects and arrays may nest in a schema, or in any other free-form value. Deeper gets 400. Default: 32. */
  maxSchemaDepth: number;
  /** A request's `n`, times its prompts. More gets 400. Default: 32. */
  maxChoices: number;
  /** The choices that may be generating or waiting to, over all models. A request for more gets 429. Default: 64. */
  maxQueue: number;
  /** A choice ends with `length` after this many tokens, whatever the request allows. Default: 32,768. */
  maxTokens: number;
  /** A stream that is not read for this many milliseconds ends with an error, and frees its place. Default: 60,000. */
  maxStallMs: number;
}

const DEFAULTS: Limits = {
  maxBodyBytes: 8 << 20,
  maxSchemaBytes: 1 << 20,
  maxSchemaDepth: 32,
  maxChoices: 32,
  maxQueue: 64,
  maxTokens: 32_768,
  maxStallMs: 60_000,
};

/** The longest that `setTimeout` can wait. */
const MAX_LIMIT = 0x7fffffff;

export function resolveLimits(given: Partial<Limits> = {}): Limits {
  const limits = { ...DEFAULTS };
  for (const name of Object.keys(given)) {
    checkChoice('A limit', name, Object.keys(DEFAULTS) as (keyof Limits)[]);
    limits[name] = given[name] ?? DEFAULTS[name];
    checkInteger(`limits.${name}`, limits[name], 1, MAX_LIMIT);
  }
  // A request that can never fit must not be told to try again.
  return { ...limits, maxChoices: Math.min(limits.maxChoices, limits.maxQueue) };
}
