import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const PLATFORM = `${process.platform}-${process.arch}`;

type Ranges = Record<string, string>;

export interface Manifest {
  name: string;
  version: string;
  os?: string[];
  exports?: Record<string, unknown>;
  dependencies?: Ranges;
  peerDependencies?: Ranges;
  optionalDependencies?: Ranges;
}

/** What `npm run pack` wrote. */
export const tarballs = readdirSync(join(ROOT, 'build/packages')).map((file) => {
  const path = join(ROOT, 'build/packages', file);
  const json = execFileSync('tar', ['-xOf', path, 'package/package.json'], { encoding: 'utf8' });
  const manifest: Manifest = JSON.parse(json);
  return { name: manifest.name, path, manifest };
});

export const libraries = tarballs.filter(({ manifest }) => manifest.exports);

/** What a user can import from a library. */
export function entryPoints({ name, exports = {} }: Manifest) {
  return Object.keys(exports)
    .filter((path) => path !== './package.json')
    .map((path) => name + path.slice(1));
}
