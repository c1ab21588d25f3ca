import { TokenstepError } from '@tokenstep/core';

/** A file that breaks its own format. */
export function invalidModel(path: string, problem: string, cause?: unknown): TokenstepError {
  return new TokenstepError('INVALID_MODEL', `${path} ${problem}: download or convert it again.`, { cause });
}

/** A sound file that needs something that we do not implement. */
export function unsupportedModel(path: string, feature: string, remedy: string): TokenstepError {
  return new TokenstepError('UNSUPPORTED_MODEL', `${path} uses ${feature}, which is not supported: ${remedy}.`);
}

/** A failure of the file system to give us `path`. */
export function unreadable(path: string, cause: unknown): TokenstepError {
  const { code, message } = cause as NodeJS.ErrnoException;
  if (code === 'ENOENT' || code === 'ENOTDIR') {
    const remedy = 'a model is a whole .gguf file, a whole Hugging Face model folder, or hf:owner/repo';
    return new TokenstepError('MODEL_NOT_FOUND', `${path} does not exist: ${remedy}.`, { cause });
  }
  const isDenied = code === 'EACCES' || code === 'EPERM';
  return new TokenstepError(
    isDenied ? 'ACCESS_DENIED' : 'INVALID_MODEL',
    `Could not read ${path} (${message}): check the path and its permissions.`,
    { cause },
  );
}
