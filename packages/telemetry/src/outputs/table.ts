import type { Profile } from '../profile';

/**
 * A profile as a table of its phases and a few lines on the whole, for a terminal. `3 of 4` is what was completed of
 * what was attempted, and `3+` says that more may have been done.
 */
export function formatProfile(profile: Profile): string {
  const { phases, otherMs, totalMs } = profile;
  const time = (ms: number): string[] => [ms.toFixed(2), `${(totalMs > 0 ? (100 * ms) / totalMs : 0).toFixed(1)}%`];
  const rows = [
    ['phase', 'ms', 'share', 'calls', 'tokens'],
    ...Object.entries(phases).map(([phase, totals]) => [
      phase,
      ...time(totals.ms),
      progress(totals.callsCompleted, totals.callsAttempted),
      progress(totals.tokensCompleted, totals.tokensAttempted, totals.isProgressUnknown),
    ]),
    ['other', ...time(otherMs)],
    ['total', ...time(totalMs)],
  ];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row.at(column)?.length ?? 0)));
  const lines = rows.map((row) =>
    row.map((cell, column) => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column])),
  );
  return [...lines.map((cells) => cells.join('  ').trimEnd()), '', ...summary(profile)].join('\n');
}

function progress(completed: number, attempted: number, isUnknown = false): string {
  if (completed === attempted && !isUnknown) return attempted === 0 ? '' : String(completed);
  return `${completed}${isUnknown ? '+' : ''}${attempted > completed ? ` of ${attempted}` : ''}`;
}

function summary(profile: Profile): string[] {
  const { errorType, timeToFirstTokenMs: first, interTokenMs: gaps, sessionTokens, speculation } = profile;
  const ms = (value: number): string => `${value.toFixed(2)} ms`;
  const lines = [
    `finish: ${profile.finishReason}${errorType ? ` (${errorType})` : ''}`,
    `tokens: ${profile.promptTokens} prompt, ${profile.reusedTokens} reused, ${profile.emittedTokens} emitted, ` +
      `${profile.committedTokens} committed${profile.injectedTokens > 0 ? `, ${profile.injectedTokens} injected` : ''}`,
    `engine: waited ${ms(profile.waitMs)}, held ${ms(profile.holdMs)}`,
    first !== undefined && `first token: ${ms(first)}`,
    gaps && `between tokens: median ${ms(gaps.p50)}, p90 ${ms(gaps.p90)}, worst ${ms(gaps.max)}`,
    sessionTokens && `session: ${sessionTokens.before} tokens before, ${sessionTokens.after} after`,
    speculation && `draft: ${speculation.accepted} of ${speculation.drafted} accepted`,
  ];
  return lines.filter((line) => typeof line === 'string');
}
