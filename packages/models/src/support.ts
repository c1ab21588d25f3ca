// Finds out whether a model can run, and if not, lists in one error all that it needs and we lack.
import { drawBlueprint } from './architectures';
import type { ArchitectureOptions, Blueprint } from './architectures/blueprint';
import type { Checkpoint } from './files/checkpoint';
import { Refusals } from './files/refusals';
import { readTokenizer } from './tokenizer/read-tokenizer';
import { createTokenizer } from './tokenizer/tokenizer';

/** Reads a model's headers, and adds what they refuse to `refusals`. */
export type CheckpointReader = (refusals: Refusals) => Promise<Checkpoint>;

/** A model's headers and its blueprint. */
export async function readSupported(
  model: string,
  read: CheckpointReader,
  options: ArchitectureOptions,
): Promise<{ checkpoint: Checkpoint; blueprint: Blueprint }> {
  const refusals = new Refusals(model);
  const checkpoint = await refusals.attempt(() => read(refusals));
  const blueprint = checkpoint && (await refusals.attempt(() => drawBlueprint(checkpoint, options)));
  if (checkpoint && refusals.count > 0) await addOtherRefusals(checkpoint, blueprint, refusals);
  refusals.throwIfRefused();
  refusals.throwIfFailed();
  refusals.close();
  return { checkpoint, blueprint } as { checkpoint: Checkpoint; blueprint: Blueprint };
}

/** Throws only for what is not supported. Any other fault shows when the model has been downloaded, and is opened. */
export async function checkBeforeDownload(model: string, read: CheckpointReader): Promise<void> {
  const refusals = new Refusals(model);
  const checkpoint = await refusals.attempt(() => read(refusals));
  if (checkpoint)
    await addOtherRefusals(checkpoint, await refusals.attempt(() => drawBlueprint(checkpoint, {})), refusals);
  refusals.throwIfRefused();
}

/** Those of the tokenizer, and of the tensors that an architecture did not get to. */
async function addOtherRefusals(
  checkpoint: Checkpoint,
  blueprint: Blueprint | undefined,
  refusals: Refusals,
): Promise<void> {
  if (!blueprint && refusals.count > 0) checkpoint.checkUnusedTypes();
  await refusals.attempt(async () =>
    createTokenizer(await readTokenizer(checkpoint, blueprint ?? { head: 'none' }, Infinity), Infinity),
  );
}
