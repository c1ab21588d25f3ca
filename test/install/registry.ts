// Starts a registry on this machine, and publishes the tarballs to it as a release would.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { ROOT } from './tarballs';

declare module 'vitest' {
  interface ProvidedContext {
    /** Has the .npmrc that leads to the registry, and the installers' caches. */
    registryFolder: string;
  }
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export default async function setup(project: TestProject) {
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep-registry-'));
  const address = `127.0.0.1:${await freePort()}`;
  const ours = { access: '$all', publish: '$all' };
  const config = {
    storage: './storage',
    web: { enable: false },
    log: { type: 'stdout', level: 'error' },
    uplinks: { usual: { url: execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim() } },
    // Our names are never looked up anywhere else.
    packages: { '@tokenstep/*': ours, tokenstep: ours, '**': { access: '$all', proxy: 'usual' } },
  };
  writeFileSync(join(folder, 'config.yaml'), JSON.stringify(config));
  writeFileSync(join(folder, '.npmrc'), `registry=http://${address}/\n//${address}/:_authToken=any\n`);

  const verdaccio = join(ROOT, 'test/install/node_modules/verdaccio/bin/verdaccio');
  const server = fork(verdaccio, ['--config', join(folder, 'config.yaml'), '--listen', address], { execArgv: [] });
  const stop = () => {
    server.kill();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  try {
    await Promise.race([once(server, 'message'), once(server, 'exit')]);
    if (server.exitCode !== null) throw new Error('The registry did not start.');
    const flags = ['registry', '@tokenstep:registry'].map((setting) => `--${setting}=http://${address}/`);
    flags.push(`--userconfig=${folder}/.npmrc`, `--cache=${folder}/npm`);
    execFileSync(process.execPath, [join(ROOT, 'scripts/release/publish.mjs'), ...flags], { cwd: folder });
  } catch (error) {
    stop();
    throw error;
  }
  project.provide('registryFolder', folder);
  return stop;
}
