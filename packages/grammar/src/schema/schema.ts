import type { Language } from '../language/language';
import type { Format } from './formats';

/** An integer is a number with `isInteger`. */
export const JSON_TYPES = ['null', 'boolean', 'number', 'string', 'array', 'object'] as const;

export type JsonType = (typeof JSON_TYPES)[number];

/**
 * What one schema asks, in the same terms for every draft. `$ref`, `const`, `if`, the dependencies and the exclusive
 * bounds are written with the other keywords. The fields that JSON Schema lacks are the opposites of those that it has.
 */
export interface Keywords {
  types?: readonly JsonType[];
  /** Whether a user wrote these keywords. Only then do they show which types and properties are meant. */
  isWritten?: boolean;
  /** `enum`, and the values that are ruled out. */
  values?: readonly unknown[];
  otherThan?: readonly unknown[];

  allOf?: readonly Schema[];
  anyOf?: readonly Schema[];
  oneOf?: readonly Schema[];
  not?: Schema;

  isInteger?: boolean;
  /** The width of OpenAPI's `int32` or `int64`. */
  bits?: number;
  minimum?: number;
  maximum?: number;
  multipleOf?: number;
  notMultipleOf?: number;

  minLength?: number;
  maxLength?: number;
  /** The whole strings in which the pattern finds a match. */
  pattern?: Language;
  format?: Format;

  prefixItems?: readonly Schema[];
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  uniqueItems?: boolean;

  properties?: ReadonlyMap<string, Schema>;
  patternProperties?: readonly { readonly names: Language; readonly schema: Schema }[];
  additionalProperties?: Schema;
  propertyNames?: Schema;
  required?: readonly string[];
  minProperties?: number;
  maxProperties?: number;
}

let nextId = 0;

/** One schema within a document. It is read when it is first needed, so schemas can refer to each other. */
export class Schema {
  readonly id = nextId++;
  private known?: Keywords;
  private opposite?: Schema;

  /** @param locate - Gives its path in the document, for an error. */
  constructor(
    private readonly read: () => Keywords,
    readonly locate: () => string,
  ) {}

  get keywords(): Keywords {
    return (this.known ??= this.read());
  }

  /** The schema of the values that break this one. */
  get negation(): Schema {
    if (this === ANYTHING) return NOTHING;
    if (this === NOTHING) return ANYTHING;
    return (this.opposite ??= this.derive({ not: this }));
  }

  /** A schema that stands for a part of this one, and has its path. */
  derive(keywords: Keywords): Schema {
    return new Schema(() => keywords, this.locate);
  }
}

/** A schema that belongs to no document. */
export function fixedSchema(keywords: Keywords): Schema {
  return new Schema(
    () => keywords,
    () => '#',
  );
}

/** The schemas `true` and `false`. */
export const ANYTHING = fixedSchema({});
export const NOTHING = fixedSchema({ types: [] });

/** The same text for the same schemas, in whatever order. */
export function keyOf(schemas: readonly Schema[]): string {
  return schemas
    .map(({ id }) => id)
    .sort((a, b) => a - b)
    .join();
}
