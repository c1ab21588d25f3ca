import type { ModelInfo } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import { TokenstepError } from '../errors';

/** A session as JSON. It holds no cache: the tokens are evaluated again when it is next used. */
export interface SavedSession {
  /** Says what this is. */
  readonly format: 'tokenstep-session';
  /** The version of this format. */
  readonly version: 1;
  /** The fingerprint of the model that it belongs to. */
  readonly fingerprint: string;
  /** The session's tokens. */
  readonly tokens: readonly Token[];
  /** Present after a generation whose sampler has state. */
  readonly sampler?: SavedSamplerState;
}

/** A sampler's state, which a later generation goes on from only if its own sampler starts from the same. */
export interface SavedSamplerState {
  /** The `initialState` of the sampler. */
  readonly initial: unknown;
  /** Its state now. */
  readonly current: unknown;
}

export function emptySession({ fingerprint }: ModelInfo): SavedSession {
  return { format: 'tokenstep-session', version: 1, fingerprint, tokens: [] };
}

/** Checks a saved session, or its JSON text, against the model that is to continue it. */
export function readSavedSession(input: unknown, info: ModelInfo): SavedSession {
  const invalid = (problem: string, cause?: unknown): TokenstepError =>
    new TokenstepError('INVALID_SESSION', `The saved session ${problem}.`, { cause });
  let saved: Partial<Record<keyof SavedSession, unknown>> | null;
  try {
    saved = JSON.parse(
      typeof input === 'string' ? input.replace(/^\ufeff/, '') : JSON.stringify(input),
    ) as typeof saved;
  } catch (error) {
    throw invalid('is not JSON: pass what session.save() gave, whole', error);
  }
  if (saved?.format !== 'tokenstep-session') throw invalid('is some other JSON: pass what session.save() gave');
  if (saved.version !== 1)
    throw invalid(`has version ${String(saved.version)}, and this release reads 1: update tokenstep`);
  if (saved.fingerprint !== info.fingerprint) {
    throw new TokenstepError(
      'MODEL_MISMATCH',
      `The session was saved with other weights, quantisation or tokenizer (${String(saved.fingerprint)}, not ${info.fingerprint}): load that model, or start a new session.`,
    );
  }
  const { sampler } = saved;
  if (
    sampler !== undefined &&
    (typeof sampler !== 'object' || sampler === null || !('initial' in sampler && 'current' in sampler))
  ) {
    throw invalid('has a damaged sampler state: restore it from a copy');
  }
  try {
    return {
      ...emptySession(info),
      tokens: checkTokens(saved.tokens as Token[], info.vocabSize),
      ...(sampler && { sampler }),
    };
  } catch (error) {
    throw invalid('has damaged tokens: restore it from a copy', error);
  }
}
