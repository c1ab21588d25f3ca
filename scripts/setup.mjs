// Takes a fresh clone to a built one, and does little when it already is. It prints to standard error only.
// With --emulator it also builds what the tests of the CUDA backend run on.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkPrerequisites } from './prerequisites.mjs';
import { root, runNpm } from './run.mjs';

/** @param {string[]} args */
function npm(...args) {
  const env = { ...process.env, TURBO_TELEMETRY_DISABLED: '1' };
  runNpm(args, { cwd: root, env, stdio: ['ignore', 2, 2] });
}

checkPrerequisites('node', 'cmake', 'compiler');

const stamp = join(root, 'node_modules', '.installed-lock');
const lock = createHash('sha256')
  .update(readFileSync(join(root, 'package-lock.json')))
  .digest('hex');
if (!existsSync(stamp) || readFileSync(stamp, 'utf8') !== lock) {
  console.error('Installing packages...');
  npm('ci', '--include=dev', '--no-audit', '--no-fund');
  writeFileSync(stamp, lock);
}

console.error('Building (the first time takes a minute or two)...');
npm('run', '--silent', 'build');

if (process.argv.includes('--emulator') && process.platform === 'linux') {
  console.error('Building the GPU emulator...');
  npm('run', '--silent', 'build:emulator', '--workspace', 'packages/backend-cuda');
}
