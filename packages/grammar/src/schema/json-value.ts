import { oneOfTexts } from '../language/dictionary';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import type { NumberRules } from './number-set';
import type { Schema } from './schema';
import type { Shape } from './shape';

/** One place for a value in a document, such as a property, and the values that may stand there. */
export interface JsonValue {
  /** All of these hold for it. */
  readonly schemas: readonly Schema[];
  /** The arrays and objects that it may be a part of. */
  readonly users: Set<JsonValue>;
  /** Its JSON. This is `none` until it has been shown to have a value. */
  language: Language;
  /** Set once the lists below are being filled in. */
  shapes?: readonly Shape[];
  /** The values that are listed, with `null` and the booleans. */
  readonly literals: unknown[];
  /** The contents of the strings that are not listed. */
  readonly strings: Language[];
  readonly numbers: NumberRules[];
  readonly arrays: ArrayPlan[];
  readonly objects: ObjectPlan[];
}

export interface ArrayPlan {
  readonly first: readonly JsonValue[];
  readonly rest: JsonValue;
  readonly min: number;
  readonly max: number;
  /** Set if the items must differ. They are then some listed values and some strings. */
  readonly unique?: { readonly literals: readonly unknown[]; readonly strings: Language };
}

export interface ObjectPlan {
  readonly members: readonly { readonly name: string; readonly isRequired: boolean; readonly value: JsonValue }[];
  /** The properties whose names the model chooses. No name is in two of these, or among the members. */
  readonly others: readonly { readonly names: Language; readonly value: JsonValue }[];
  readonly min: number;
  readonly max: number;
}

/** The contents of all of a value's strings, listed or not. */
export function stringsOf(languages: Languages, { literals, strings }: JsonValue): Language {
  const listed = literals.filter((literal) => typeof literal === 'string');
  return languages.or([oneOfTexts(languages, listed), ...strings]);
}
