import { createHash } from 'node:crypto';
import type { Engine } from '@tokenstep/core/authoring';
import type { OpenedModel } from '@tokenstep/models';
import { callAddon, type RunningProgram } from './addon';

/** `Engine.adapt` for a loaded program. A variant that fails to load frees what it took. */
export function variantLoader(
  program: RunningProgram,
  { readVariant }: Pick<OpenedModel, 'readVariant'>,
  baseFingerprint: string,
): NonNullable<Engine['adapt']> {
  let made = 0;
  return async (adaptation, signal) => {
    const id = made++;
    const dispose = (): Promise<void> => callAddon(async () => program.freeVariant(id));
    const digests: string[] = [];
    let bytes = 0;
    try {
      await callAddon(() => program.addToVariant(id, { lowRanks: [], steerings: [] }));
      // One call for each change, so that steps run in between, and no more than one is in memory twice.
      for await (const changes of readVariant(adaptation, signal)) {
        for (const { matrix, scale, down, up } of changes.lowRanks) {
          digests.push(digestOf(`${matrix} ${scale}`, down, up));
          bytes += 2 * (down.length + up.length);
        }
        for (const { layer, vector } of changes.steerings) {
          digests.push(digestOf(`layer ${layer}`, vector));
          bytes += vector.byteLength;
        }
        await callAddon(() => program.addToVariant(id, changes));
        signal?.throwIfAborted();
      }
    } catch (error) {
      await dispose();
      throw error;
    }
    const fingerprint = digests.length > 0 ? digestOf(baseFingerprint, ...digests.sort()) : baseFingerprint;
    return { id, fingerprint, bytes, dispose };
  };
}

function digestOf(...parts: (string | Float32Array)[]): string {
  return parts
    .reduce((hash, part) => hash.update(part), createHash('sha256'))
    .digest('hex')
    .slice(0, 32);
}
