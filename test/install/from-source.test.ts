// Both tests compile the addon. CCACHE_BASEDIR lets ccache, if it is CMake's launcher, reuse the checkout's objects.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../support/scratch';
import { fixture } from '../support/sources';
import { createProject, inCheckout, MODEL, run } from './project';
import { PLATFORM, ROOT } from './tarballs';

test('where no binary fits, the error says what was tried, and its command builds an addon with the same bits', () => {
  const project = createProject();
  project.install('@tokenstep/backend-cpu', process.platform === 'linux' ? '--libc=musl' : '--os=linux');
  expect(project.installed()).not.toContain(`backend-cpu-${PLATFORM}`);
  const hashes = () => project.run('node', 'hashes.mjs', fixture('tiny'));
  const tried = `build/tokenstep-cpu.node \\(not found\\), then @tokenstep/backend-cpu-${PLATFORM}/\\S+ \\(not found\\)`;
  expect(hashes).toThrow(new RegExp(`${tried}.*not musl.*: node ".+/node_modules/@tokenstep/backend-cpu/build.mjs"`));

  const build = (env: object) => run(project.folder, ['node', 'node_modules/@tokenstep/backend-cpu/build.mjs'], env);
  expect(() => build({ CXX: 'no-such-compiler' })).toThrow('needs a C++ compiler');
  build({ CCACHE_BASEDIR: project.folder });
  expect(hashes()).toBe(inCheckout('hashes.mjs', fixture('tiny')));

  // A file that cannot be loaded is named with the system's reason.
  const addon = join(project.folder, 'node_modules/@tokenstep/backend-cpu/build/tokenstep-cpu.node');
  rmSync(addon);
  writeFileSync(addon, 'x'.repeat(1000));
  expect(hashes).toThrow(/Tried .*tokenstep-cpu.node \(.*(ELF header|mach-o)/);
});

test('installing the last commit from its git URL gives a working command', async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  const CCACHE_BASEDIR = run(folder, ['npm', 'config', 'get', 'cache']).trim();
  run(folder, ['npm', 'install', '--prefer-offline', '--allow-git=root', `git+${pathToFileURL(ROOT).href}`], {
    CCACHE_BASEDIR,
  });

  const args = ['run', MODEL, 'a b c', '--raw', '--seed', '3', '--max-tokens', '16'];
  const expected = inCheckout(join(ROOT, 'packages/cli/bin/tokenstep.js'), ...args);
  expect(run(folder, ['npx', '--no', 'tokenstep', ...args])).toBe(expected);

  // The bundle holds the server and the grammars too.
  const server = spawn(join(folder, 'node_modules/.bin/tokenstep'), ['serve', MODEL, '--port', '0']);
  onTestFinished(() => void server.kill());
  let url: string | undefined;
  for await (const line of createInterface(server.stdout)) if ((url = /http:\S+\/v1/.exec(line)?.[0])) break;
  const schema = { enum: ['yes'] };
  const body = JSON.stringify({
    model: 'llama.gguf',
    prompt: 'a',
    response_format: { type: 'json_schema', json_schema: { name: 'answer', schema } },
  });
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(`${url}/completions`, { method: 'POST', headers, body });
  expect(await response.json()).toMatchObject({ choices: [{ text: '"yes"' }] });
  server.kill();
  await once(server, 'exit');
});
