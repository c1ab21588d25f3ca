import { TokenstepError } from '@tokenstep/core';

type CudaPackage = typeof import('@tokenstep/backend-cuda');

// An optional peer, so that only those who want a GPU download its binary.
const installed = await import('@tokenstep/backend-cuda').catch((error: unknown) => {
  if ((error as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw error;
  return undefined;
});

/** The CUDA backend's package. Throws `BACKEND_UNAVAILABLE` unless it is installed. */
export function cudaPackage(): CudaPackage {
  if (installed) return installed;
  throw new TokenstepError(
    'BACKEND_UNAVAILABLE',
    'The CUDA backend is a package of its own: install @tokenstep/backend-cuda beside tokenstep.',
  );
}
