import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from './support/scratch';

test('the set-up names missing prerequisites in plain words, before it installs anything', () => {
  const script = fileURLToPath(new URL('../scripts/setup.mjs', import.meta.url));
  const { status, stderr } = spawnSync(process.execPath, [script], {
    env: { PATH: scratchFolder() },
    encoding: 'utf8',
  });
  expect(status).toBe(1);
  expect(stderr).toMatch(/^tokenstep needs CMake.*\ntokenstep needs a C\+\+ compiler.*\n$/);
});
