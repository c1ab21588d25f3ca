import { TokenstepError } from '@tokenstep/core';

type SplitPackage = typeof import('@tokenstep/backend-split');

/** An optional peer, so that only those who split a model download gRPC. Rejects with `BACKEND_UNAVAILABLE` without it. */
export async function splitPackage(): Promise<SplitPackage> {
  try {
    return await import('@tokenstep/backend-split');
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw cause;
    const message = 'Splitting is a package of its own: install @tokenstep/backend-split beside tokenstep.';
    throw new TokenstepError('BACKEND_UNAVAILABLE', message, { cause });
  }
}
