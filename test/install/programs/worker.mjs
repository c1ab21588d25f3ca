// Runs generate.mjs in two worker threads, one after the other. The main thread never loads the addon.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';

for (let turn = 0; turn < 2; turn++)
  await once(new Worker(new URL('generate.mjs', import.meta.url), { argv: process.argv.slice(2) }), 'exit');
