import { unescape } from 'node:querystring';
import { isRecord } from '@tokenstep/core/authoring';
import type { Budget } from '../limits';

/** Some JSON in a document, and the way to it from the root. */
export interface Place {
  readonly json: unknown;
  readonly parent?: Place;
  /** The root's is what errors call the document. */
  readonly key: string;
}

/** What lies under a key, which is undefined if nothing does. */
export function below(parent: Place, key: string): Place {
  const { json } = parent;
  const isThere = typeof json === 'object' && json !== null && Object.hasOwn(json, key);
  return { json: isThere ? (json as Record<string, unknown>)[key] : undefined, parent, key };
}

export function pathOf({ parent, key }: Place): string {
  if (!parent) return `${key}#`;
  return `${pathOf(parent)}/${key.replaceAll('~', '~0').replaceAll('/', '~1').replaceAll('#', '%23')}`;
}

/** The address of a document that gives itself none. */
const UNNAMED = 'schema://unnamed/';

/** These keywords hold values, and those hold schemas by name. */
const HOLD_VALUES = ['enum', 'const', 'default', 'examples', 'example'];
const HOLD_NAMES = ['properties', 'patternProperties', '$defs', 'definitions', 'dependentSchemas', 'dependencies'];

/** Finds what the `$ref`s of one document refer to. Nothing is fetched. */
export class References {
  /** The schemas that have an `$id` or an `$anchor`, by their whole address. */
  private named?: Map<string, Place>;

  constructor(
    private readonly root: Place,
    private readonly budget: Budget,
  ) {}

  /** Undefined if the reference is to another document. A place with no JSON if it leads nowhere in this one. */
  resolve(reference: string, from: Place): Place | undefined {
    if (/^#(\/|$)/.test(reference)) {
      const pointer = reference.slice(1);
      const target = follow(resourceOf(from), pointer);
      // Generators of draft 4 put an `id` on every schema, and still mean the root.
      return target.json === undefined ? follow(this.root, pointer) : target;
    }
    const [address, fragment = ''] = join(addressOf(from), reference).split('#');
    const named = (this.named ??= this.index(this.root, new Map([[UNNAMED, this.root]])));
    const resource = named.get(address);
    if (!resource) return undefined;
    if (/^(\/|$)/.test(fragment)) return follow(resource, fragment);
    return named.get(`${address}#${fragment}`) ?? { json: undefined, key: '' };
  }

  private index(place: Place, named: Map<string, Place>, holdsNames = false): Map<string, Place> {
    const { json } = place;
    if (typeof json !== 'object' || json === null) return named;
    this.budget.spend(1 / 2);
    if (isRecord(json) && !holdsNames) {
      const id = idOf(json);
      if (id !== undefined && !id.startsWith('#')) named.set(addressOf(place), place);
      for (const anchor of [json.$anchor, json.$dynamicAnchor, id?.split('#').at(1)])
        if (typeof anchor === 'string') named.set(`${addressOf(place)}#${anchor}`, place);
    }
    for (const key of Object.keys(json)) {
      if (holdsNames || !HOLD_VALUES.includes(key))
        this.index(below(place, key), named, !holdsNames && HOLD_NAMES.includes(key));
    }
    return named;
  }
}

function follow(from: Place, pointer: string): Place {
  const keys = pointer.split('/').slice(1);
  return keys.reduce((place, key) => below(place, unescape(key).replaceAll('~1', '/').replaceAll('~0', '~')), from);
}

function idOf(json: unknown): string | undefined {
  const id = isRecord(json) ? (json.$id ?? json.id) : undefined;
  return typeof id === 'string' ? id : undefined;
}

/** The nearest schema around a place that has an address of its own, or else the root. */
function resourceOf(place: Place): Place {
  const id = idOf(place.json);
  return !place.parent || (id !== undefined && !id.startsWith('#')) ? place : resourceOf(place.parent);
}

function addressOf(place: Place): string {
  const { json, parent } = resourceOf(place);
  return join(parent ? addressOf(parent) : UNNAMED, idOf(json) ?? '').split('#')[0];
}

function join(base: string, relative: string): string {
  return URL.canParse(relative, base) ? new URL(relative, base).href : relative;
}
