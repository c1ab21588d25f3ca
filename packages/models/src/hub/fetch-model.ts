import { TokenstepError } from '@tokenstep/core';
import { FOLDER } from '../files/folder';
import { isFileError } from '../files/write';
import { RepoCache } from './cache';
import type { Options } from './download';
import { RequestFailure } from './failure';
import { findCached, type CachedModel } from './find-cached';
import type { HubReference } from './reference';
import { hubSettings, withoutLogin, type HubSettings } from './settings';
import { Visit } from './visit';

/** The local path of a source on the hub. A model that is known to be whole in the cache costs no request. */
export async function fetchModel(reference: HubReference, options: Options): Promise<string> {
  const { repo, file, tag } = reference;
  const source = `hf:${repo}${file ? `/${file}` : tag ? `:${tag}` : ''}`;
  const settings = await hubSettings();
  const cache = new RepoCache(settings.cache, repo);
  const cached = await findCached(cache, reference);
  if (cached?.missing.length === 0 && cached.unknown.length === 0) return cached.path;

  if (settings.offlineBy) {
    if (cached?.missing.length === 0) return useUnchecked(source, cached);
    const what = cached ? `${cached.missing.join(', ')} of ${source}` : source;
    throw new TokenstepError(
      'MODEL_NOT_FOUND',
      `${what} is not in ${settings.cache}, and ${settings.offlineBy} is set: unset it to download the model.`,
    );
  }

  const watched = abortingOnThrow(options);
  const visit = new Visit(settings, reference, cache, watched);
  try {
    if (!cached) return await visit.fetch();
    await visit.complete(cached);
    return useUnchecked(source, (await findCached(cache, reference)) ?? cached);
  } catch (error) {
    watched.signal?.throwIfAborted();
    throw error instanceof TokenstepError ? error : downloadFailed(source, settings, error as Error);
  }
}

/**
 * Where the hub cannot be asked, a file that no client has asked about is taken to be absent, as Hugging Face's clients
 * take it. For a file that nearly every model has, that is worth a warning.
 */
function useUnchecked(source: string, { path, unknown }: CachedModel): string {
  const usual = [FOLDER.tokenizerConfig, FOLDER.generationConfig].filter((name) => unknown.includes(name));
  if (usual.length > 0) {
    process.emitWarning(
      `${source} is cached without ${usual.join(' and ')}, so it may lack its chat template, stop tokens or sampling settings: load it once with the hub in reach.`,
    );
  }
  return path;
}

function downloadFailed(source: string, { cache, endpoint }: HubSettings, cause: Error): TokenstepError {
  const remedy = cause instanceof RequestFailure ? cause.remedy : 'check the network';
  const problem = isFileError(cause)
    ? `into ${cache} (${cause.message}): make room there or set HF_HUB_CACHE`
    : `from ${withoutLogin(endpoint)} (${cause.message}): ${remedy}`;
  const message = `Could not download ${source} ${problem}, and try again to resume.`;
  return new TokenstepError('DOWNLOAD_FAILED', message, { cause });
}

/** An error from the caller's `onProgress` acts as an abort, so it is neither retried nor taken for the network's. */
function abortingOnThrow({ signal, onProgress }: Options): Options {
  const controller = new AbortController();
  return {
    signal: signal ? AbortSignal.any([signal, controller.signal]) : controller.signal,
    onProgress(progress) {
      try {
        onProgress?.(progress);
      } catch (error) {
        controller.abort(error);
      }
    },
  };
}
