import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const BIN = fileURLToPath(new URL('../bin/tokenstep.js', import.meta.url));

/** Runs the built command. */
export function tokenstep(args: string[], input: string | Buffer = '', env = {}) {
  return spawnSync(process.execPath, [BIN, ...args], { input, encoding: 'utf8', env: { ...process.env, ...env } });
}
