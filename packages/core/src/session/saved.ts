import type { ModelInfo } from '../contract/model';
import { checkTokens, type Token } from '../contract/token';
import { TokenstepError } from '../errors';
import { isRecord, MAX_JSON_DEPTH, parseJson } from '../json';
import { cleanText, decodeText } from '../text/decode-text';

/** A session as JSON. Its cache is saved apart, if at all, by `saveSessionCache`. */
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

/** Checks a saved session, or its JSON as text or as a file's bytes, against the model that is to continue it. */
export function readSavedSession(input: unknown, info: ModelInfo): SavedSession {
  const saved = parseJson(textOf(input));
  if (saved === undefined)
    throw invalid(`is not JSON of at most ${MAX_JSON_DEPTH} levels: pass what session.save() gave, whole`);
  if (!isRecord(saved) || saved.format !== 'tokenstep-session')
    throw invalid('is some other JSON: pass what session.save() gave');
  const { version, fingerprint, tokens, sampler } = saved;
  if (version !== 1) throw invalid(`has version ${shown(version)}, and this release reads 1: update tokenstep`);
  if (![info.fingerprint, ...(info.formerFingerprints ?? [])].some((known) => known === fingerprint)) {
    throw new TokenstepError(
      'MODEL_MISMATCH',
      `The session was saved with other weights, quantisation or tokenizer (${shown(fingerprint)}, not ${shown(info.fingerprint)}): load that model, or start a new session.`,
    );
  }
  if (sampler !== undefined && !isSamplerState(sampler))
    throw invalid('has a damaged sampler state: restore it from a copy');
  try {
    const checked = checkTokens((Array.isArray(tokens) ? tokens : undefined) as Token[], info.vocabSize);
    return { ...emptySession(info), tokens: checked, ...(sampler && { sampler }) };
  } catch (error) {
    throw invalid('has damaged tokens: restore it from a copy', error);
  }
}

function textOf(input: unknown): string {
  try {
    if (typeof input === 'string') return cleanText(input, 'The text');
    return input instanceof Uint8Array ? decodeText(input) : JSON.stringify(input);
  } catch (error) {
    throw invalid("is not JSON in UTF-8 or UTF-16: pass what session.save() gave, or its file's bytes", error);
  }
}

/** Only a sampler knows its state, but one that starts as a number stays one. JSON writes an infinite one as null. */
function isSamplerState(value: unknown): value is SavedSamplerState {
  if (!isRecord(value) || !('initial' in value && 'current' in value)) return false;
  return typeof value.initial !== 'number' || typeof (value.current ?? 0) === 'number';
}

function shown(value: unknown): string {
  return JSON.stringify(value ?? null).slice(0, 40);
}

function invalid(problem: string, cause?: unknown): TokenstepError {
  return new TokenstepError('INVALID_SESSION', `The saved session ${problem}.`, { cause });
}
