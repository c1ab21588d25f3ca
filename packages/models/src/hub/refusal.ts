// Turns an HTTP error into what to tell the user, and whether to try again.
import { TokenstepError } from '@tokenstep/core';
import { clipped } from '../errors';
import { isBusy, RequestFailure } from './failure';
import type { HubSettings } from './settings';
import type { HttpResponse } from './transport';

export function isHub(url: URL, { endpoint }: HubSettings): boolean {
  return url.origin === new URL(endpoint).origin;
}

/** @param what - The file that was asked for, or the list of files. */
export function refusal(response: HttpResponse, what: string, repo: string, settings: HubSettings): Error {
  response.discard();
  const { status, headers, url } = response;
  const said = ownMessage(response, settings);
  const answer = said ? `HTTP ${status}, "${said}"` : `HTTP ${status}`;

  if (isBusy(status)) {
    const waitSeconds = askedWait(response);
    const advice = status === 429 && !settings.token ? ' or set HF_TOKEN for a higher limit' : '';
    const remedy = `wait ${waitSeconds ? `${waitSeconds} s` : 'a while'}${advice}`;
    return new RequestFailure(`${answer} for ${what}`, remedy, { transient: 'busy', waitSeconds });
  }
  // The storage host gets no token, so its refusal says nothing about the token or the model's name.
  if (!isHub(url, settings))
    return new RequestFailure(`${answer} for ${what} at ${url.host}`, 'check that the network allows that host');

  const code = headers.get('x-error-code');
  if (code === 'GatedRepo') {
    const remedy = `ask for access at ${settings.endpoint}/${repo}, and ${tokenRemedy(settings)}`;
    return new TokenstepError('ACCESS_DENIED', `hf:${repo} is gated (${answer}): ${remedy}.`);
  }
  if (code === 'RevisionNotFound')
    return new TokenstepError('MODEL_NOT_FOUND', `hf:${repo} has no such branch, tag or commit (${answer}): check it.`);
  if (status === 404)
    return new TokenstepError('MODEL_NOT_FOUND', `hf:${repo} was not found on the hub: check its name.`);
  // The hub answers for a repository that does not exist as it does for a private one.
  if (status === 401 || status === 403) {
    return new TokenstepError(
      'ACCESS_DENIED',
      `hf:${repo} does not exist, or is private or gated (${answer}): check its name, and ${tokenRemedy(settings)}.`,
    );
  }
  return new RequestFailure(`${answer} for ${what}`, 'check HF_ENDPOINT and any proxy');
}

/** The server's own explanation, as one line that is safe to print. A server may quote the token that it was sent. */
function ownMessage({ headers }: HttpResponse, { token }: HubSettings): string {
  // A header is read as Latin-1, and the hub writes UTF-8.
  const message = Buffer.from(headers.get('x-error-message') ?? '', 'latin1').toString();
  const redacted = token ? message.replaceAll(token.secret, '<token>') : message;
  return clipped(redacted.replace(/[\p{C}\s]+/gu, ' ').trim());
}

function tokenRemedy({ token, withholdsToken }: HubSettings): string {
  if (withholdsToken) return 'unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps HF_TOKEN from being sent';
  const sent = token ? ` (the one from ${token.origin} was refused)` : '';
  return `set HF_TOKEN to a token that may read it${sent}`;
}

/** In seconds. `Retry-After` is a number or a date. The hub's `RateLimit` gives the requests left and the time to go. */
function askedWait({ headers }: HttpResponse): number | undefined {
  const retryAfter = headers.get('retry-after') ?? '';
  if (/^\d+(\.\d+)?$/.test(retryAfter)) return Number(retryAfter);
  // The server's own date, since our clock may differ from its clock.
  const now = Date.parse(headers.get('date') ?? '') || Date.now();
  const untilDate = Date.parse(retryAfter) - now;
  if (untilDate >= 0) return Math.ceil(untilDate / 1000);
  const exhausted = /;\s*r=0\s*;\s*t=(\d+)/.exec(headers.get('ratelimit') ?? '');
  // It is rounded down.
  return exhausted ? Number(exhausted[1]) + 1 : undefined;
}
