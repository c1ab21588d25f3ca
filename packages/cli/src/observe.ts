import { constants } from 'node:fs';
import { access, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { TokenstepError, type GenerateOptions } from '@tokenstep/core';
import { expandPath } from '@tokenstep/models';
import { createTelemetry, createTrace, formatPerfetto, formatProfile, formatReport } from '@tokenstep/telemetry';
import type { Observer } from '@tokenstep/telemetry';

export interface ObserveFlags {
  profile?: boolean;
  report?: string;
  trace?: string;
}

type ObserveOptions = Pick<GenerateOptions, 'telemetry' | 'signals' | 'logprobs' | 'signal' | 'keepPartial'>;

/** So that a mistyped folder costs no download and no generation. */
export async function checkOutputs({ report, trace }: ObserveFlags): Promise<void> {
  for (const path of [report, trace]) {
    if (path !== undefined) await writing(path, (file) => access(dirname(file), constants.W_OK));
  }
}

/** Runs a generation, and then prints and writes what the flags ask for, even if it failed or Ctrl-C ended it. */
export async function observe(
  flags: ObserveFlags,
  modelName: string,
  generate: (options?: ObserveOptions) => Promise<unknown>,
): Promise<unknown> {
  const isTraced = flags.report !== undefined || flags.trace !== undefined;
  if (!flags.profile && !isTraced) return generate();
  const trace = createTrace();
  let table = '';
  const printer: Observer = { onProfile: (profile) => (table = formatProfile(profile)) };
  const observers = isTraced ? [printer, trace] : [printer];
  const interrupted = new AbortController();
  process.once('SIGINT', () => {
    process.exitCode = 130;
    interrupted.abort();
  });
  try {
    return await generate({
      telemetry: createTelemetry({ observers, modelName, includeContent: flags.report !== undefined }),
      ...(flags.report !== undefined && { signals: true, logprobs: 5 }),
      signal: interrupted.signal,
      keepPartial: true,
    });
  } finally {
    if (flags.profile) console.error(`\n${table}`);
    if (flags.report !== undefined) await writing(flags.report, (file) => writeFile(file, formatReport(trace)));
    if (flags.trace !== undefined) await writing(flags.trace, (file) => writeFile(file, formatPerfetto(trace)));
  }
}

async function writing(path: string, attempt: (file: string) => Promise<void>): Promise<void> {
  try {
    await attempt(expandPath(path));
  } catch (cause) {
    const message = `Could not write ${path} (${(cause as Error).message}): choose another path.`;
    throw new TokenstepError('ACCESS_DENIED', message, { cause });
  }
}
