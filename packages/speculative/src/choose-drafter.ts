import type { Drafter, Model } from '@tokenstep/core';
import { lookupDrafter } from './lookup-drafter';
import { mtpDrafter } from './mtp-drafter';

/**
 * The drafter that the command, the server and the AI SDK provider use: the model's prediction head if one was loaded,
 * and lookup otherwise.
 *
 * @param setting - A drafter to use in its place, or `false` for none.
 */
export function chooseDrafter(model: Model, setting?: Drafter | false): Drafter | undefined {
  if (setting === false) return undefined;
  if (setting !== undefined) return setting;
  if (model.info.generates === false) return undefined;
  using sequence = model.createSequence();
  return sequence.forkHead ? mtpDrafter() : lookupDrafter();
}
