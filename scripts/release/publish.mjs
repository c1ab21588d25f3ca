// Publishes the tarballs in build/packages, and passes its arguments to `npm publish`. After a failure, run it again.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../run.mjs';

const folder = join(root, 'build/packages');
const tarballs = readdirSync(folder);
// The binaries go first: an install that missed an optional dependency would succeed, and lock that in.
const binaries = tarballs.filter((name) => /-(linux|darwin|win32)-/.test(name));

for (const name of new Set([...binaries, ...tarballs])) {
  const args = ['publish', join(folder, name), '--access=public', '--loglevel=error', ...process.argv.slice(2)];
  const { status, stderr } = spawnSync('npm', args, { encoding: 'utf8' });
  const wasThere = /cannot publish over|EPUBLISHCONFLICT/i.test(stderr);
  if (status !== 0 && !wasThere) throw new Error(`Could not publish ${name}:\n${stderr}`);
  console.log(name, wasThere ? 'was there already' : 'is published');
}
