// Published as build.mjs in each backend's package. It builds the addon from the source beside it, and downloads nothing.
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compileAddon } from '../compile-addon.mjs';
import { checkPrerequisites } from '../prerequisites.mjs';

const folder = fileURLToPath(new URL('.', import.meta.url));
const backend = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  .name.split('-')
  .at(-1);
const source = join(folder, 'source', `backend-${backend}`);
const file = `tokenstep-${backend}.node`;

checkPrerequisites('cmake', 'compiler');
if (backend === 'cuda') checkPrerequisites('nvcc');
compileAddon(source, { headers: (name) => join(folder, 'source', name) });
cpSync(join(source, 'build', file), join(folder, 'build', file));
rmSync(join(source, 'build'), { recursive: true });
console.log(`Built ${join(folder, 'build', file)}`);
