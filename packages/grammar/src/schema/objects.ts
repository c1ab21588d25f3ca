import { dictionary, oneOfTexts, type Entry } from '../language/dictionary';
import { deferred } from '../language/edges';
import type { Language } from '../language/language';
import type { Languages } from '../language/languages';
import { countTexts, isLive } from '../language/liveness';
import type { JsonValue, ObjectPlan } from './json-value';

/** How the properties of an object are written. */
export interface Layout {
  /** Between two properties, and between a name and its value. */
  readonly separator: string;
  readonly afterName: string;
  /** Whether the listed properties come in alphabetical order, and not in the schema's. */
  readonly isSorted?: boolean;
  /** A listed name, and any name from a language. */
  name(name: string): string;
  anyName(names: Language): Language;
  /** The value of a listed property, or of another. It is `none` or live. */
  value(value: JsonValue, name?: string): Language;
}

/** Whether reaching `minProperties` may take two unlisted properties, whose names must then differ. */
export function needsDistinctNames({ members, others, min }: ObjectPlan): boolean {
  return others.length > 0 && min - members.filter(({ isRequired }) => isRequired).length >= 2;
}

/**
 * What stands between an object's braces: the listed properties in their order, and then any others. A state is the
 * next member that may come and the count so far, and is made only when the text reaches it.
 */
export function propertiesLanguage(languages: Languages, plan: ObjectPlan, layout: Layout): Language {
  const { none, empty } = languages;
  const { min, max } = plan;
  const members: { name: string; isRequired: boolean; value: Language; key?: string }[] = [];
  const listed = layout.isSorted ? plan.members.toSorted((a, b) => compareNames(a.name, b.name)) : plan.members;
  for (const { name, isRequired, value } of listed) {
    const written = layout.value(value, name);
    if (written !== none) members.push({ name, isRequired, value: written });
    else if (isRequired) return none;
  }
  const others = plan.others
    .map(({ names, value }) => ({ names, value: layout.value(value) }))
    .filter(({ names, value }) => value !== none && isLive(languages, names));
  const spareNames = min === 0 ? 0 : others.reduce((sum, { names }) => sum + countTexts(languages, names, min), 0);

  /** How many members from each index on are required. */
  const requiredFrom = new Array<number>(members.length + 1).fill(0);
  for (let index = members.length - 1; index >= 0; index--)
    requiredFrom[index] = requiredFrom[index + 1] + Number(members[index].isRequired);

  function canFinish(index: number, count: number): boolean {
    return count + requiredFrom[index] <= max && count + (members.length - index) + spareNames >= min;
  }

  const states = new Map<number, Language>();

  /** What follows `written` properties, when the members before `index` have had their turn. */
  function from(index: number, written: number): Language {
    // With no maximum, it only matters whether a separator is due and whether the minimum is reached.
    const count = max === Infinity ? Math.min(written, Math.max(min, 1)) : written;
    if (count === max || (index === members.length && others.length === 0)) return empty;
    const key = count * (members.length + 1) + index;
    let state = states.get(key);
    if (!state) {
      const mayEnd = requiredFrom[index] === 0 && count >= min;
      const mayAddOther = requiredFrom[index] === 0 && canFinish(members.length, count);
      state = deferred(languages, mayEnd, () =>
        separated(count, languages.or([member(index, count), mayAddOther ? other(count, []) : none])),
      );
      states.set(key, state);
    }
    return state;
  }

  function separated(count: number, property: Language): Language {
    return count > 0 ? languages.then(languages.text(layout.separator), property) : property;
  }

  function member(first: number, count: number): Language {
    const entries: Entry[] = [];
    for (let index = first; index < members.length; index++) {
      const each = members[index];
      if (canFinish(index + 1, count + 1)) {
        each.key ??= layout.name(each.name) + layout.afterName;
        entries.push({ text: each.key, rest: () => languages.then(each.value, from(index + 1, count + 1)) });
      }
      if (each.isRequired) break;
    }
    return dictionary(languages, entries);
  }

  /** @param used - The names of the other properties so far, while they count towards the minimum. */
  function other(count: number, used: readonly string[]): Language {
    const unused = languages.not(oneOfTexts(languages, used));
    const afterName = languages.text(layout.afterName);
    const untilMinimum = (name: string): Language =>
      deferred(languages, false, () => separated(count + 1, other(count + 1, [...used, name])));
    return languages.or(
      others.map(({ names, value }) => {
        const rest =
          count + 1 < min
            ? languages.recall((name) => languages.sequence([afterName, value, untilMinimum(name)]))
            : languages.sequence([afterName, value, from(members.length, count + 1)]);
        return languages.then(layout.anyName(languages.and([names, unused])), rest);
      }),
    );
  }

  return min <= max && canFinish(0, 0) ? from(0, 0) : none;
}

/** The order of Jinja's `dictsort`. */
function compareNames(a: string, b: string): number {
  return Number(a.toLowerCase() > b.toLowerCase()) - Number(a.toLowerCase() < b.toLowerCase());
}
