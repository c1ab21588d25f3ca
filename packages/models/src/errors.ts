import { TokenstepError } from '@tokenstep/core';

/** The `INVALID_MODEL` error of a file that breaks its own format. `problem` follows the path, as in `'has no layers'`. */
export function invalidModel(path: string, problem: string, cause?: unknown): TokenstepError {
  return new TokenstepError('INVALID_MODEL', `${path} ${clipped(problem)}: download or convert it again.`, { cause });
}

/** An `UNSUPPORTED_MODEL` error whose parts can be listed with those of others. */
export class UnsupportedFeature extends TokenstepError {
  readonly feature: string;

  constructor(
    path: string,
    feature: string,
    readonly remedy: string,
  ) {
    super('UNSUPPORTED_MODEL', `${path} uses ${clipped(feature)}, which is not supported: ${remedy}.`);
    this.feature = clipped(feature);
  }

  /** `instanceof` would hold for every `TokenstepError`, which answers for its copies in other bundles too. */
  static is(error: unknown): error is UnsupportedFeature {
    return error instanceof TokenstepError && 'feature' in error;
  }
}

/** The `UNSUPPORTED_MODEL` error of a sound file that uses a `feature` that is not implemented. `remedy` says what to do. */
export function unsupportedModel(path: string, feature: string, remedy: string): TokenstepError {
  return new UnsupportedFeature(path, feature, remedy);
}

/** A file that asks for more than one of the limits allows. */
export function pastLimit(path: string, limit: number, unit: string): TokenstepError {
  return invalidModel(path, `has more than ${limit} ${unit}, which is the limit`);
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

/** A part of a message may quote a file, in which a name can have any length. */
export function clipped(text: string): string {
  return text.length > 400 ? `${text.slice(0, 200)}...${text.slice(-200)}` : text;
}
