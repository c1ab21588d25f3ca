import { isRecord } from '@tokenstep/core/authoring';
import { Settings } from '../files/settings';

/** The steps of a part of tokenizer.json, which is absent, one step, or a `Sequence` that lists them under `key`. */
export function steps(json: Settings, part: string, key: string): Settings[] {
  const flatten = (step: Settings): Settings[] => (step.has(key) ? objects(step, key).flatMap(flatten) : [step]);
  return json.has(part) ? flatten(json.section(part)) : [];
}

export function objects(settings: Settings, key: string): Settings[] {
  return settings.list(key, isRecord, []).map((item) => new Settings(settings.path, item));
}
