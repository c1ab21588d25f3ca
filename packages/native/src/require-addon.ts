import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { TokenstepError } from '@tokenstep/core';

/** What tells one backend's addon from another's. */
interface AddonSource {
  /** The `cpu` of `@tokenstep/backend-cpu` and `tokenstep-cpu.node`. */
  readonly backend: string;
  /** Where a published binary runs, in words. */
  readonly platforms: string;
  /** What builds it in a checkout. */
  readonly command: string;
}

/**
 * Loads a backend's addon: one beside a bundle, or one built from source, or the binary for this platform, in that
 * order. Otherwise throws `BACKEND_UNAVAILABLE` with what was tried.
 */
export function requireAddon(source: AddonSource): unknown {
  const [name, file] = [`@tokenstep/backend-${source.backend}`, `tokenstep-${source.backend}.node`];
  const here = fileURLToPath(import.meta.url);
  const folder = findPackage(name, here);
  const isBundled = folder === undefined || !here.startsWith(folder + sep);
  const requests = [
    ...(isBundled ? [join(dirname(here), file)] : []),
    ...(folder === undefined ? [] : [join(folder, 'build', file)]),
    `${name}-${process.platform}-${process.arch}/${file}`,
  ];

  // From the package, since a strict installer shows the binary to nobody else.
  const load = createRequire(folder === undefined ? here : join(folder, 'package.json'));
  const tried: string[] = [];
  let cause: unknown;
  for (const request of requests) {
    try {
      return load(request);
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      tried.push(`${request} (${code === 'MODULE_NOT_FOUND' ? 'not found' : message.split('\n')[0]})`);
      cause = error;
    }
  }
  const remedy =
    folder === undefined ? `Copy ${file} beside the bundle, or install ${name} there.` : howToBuild(source, folder);
  const message = `Could not load the addon of ${name}. Tried ${tried.join(', then ')}. ${remedy}`;
  throw new TokenstepError('BACKEND_UNAVAILABLE', message, { cause });
}

function findPackage(name: string, from: string): string | undefined {
  try {
    return dirname(createRequire(from).resolve(`${name}/package.json`));
  } catch {
    return undefined;
  }
}

function howToBuild({ platforms, command }: AddonSource, folder: string): string {
  const script = join(folder, 'build.mjs');
  if (!existsSync(script)) return `Build it with "${command}" in the tokenstep checkout.`;
  return `Binaries are optional dependencies, for ${platforms}. Reinstall if yours was left out, or build it with: node "${script}"`;
}
