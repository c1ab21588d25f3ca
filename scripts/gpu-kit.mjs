// Gathers all that tests and times a GPU into a folder that needs nothing else but a driver and the CUDA toolkit.
//
//   --run        runs it here
//   --pack       makes an archive of it, Node included, for a machine that is offline
//   --emulated   puts the emulator in place of the CUDA addon, to try the kit without a GPU
import { cpSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const has = (/** @type {string} */ flag) => process.argv.includes(flag);
const backend = join(root, 'packages/backend-cuda');
const kit = join(root, 'build/gpu-kit');
const isEmulated = has('--emulated');

run(process.execPath, isEmulated ? ['scripts/setup.mjs', '--emulator'] : ['scripts/build-cuda.mjs'], { cwd: root });
rmSync(kit, { recursive: true, force: true });
mkdirSync(kit, { recursive: true });

// The bundles look for the addons beside themselves, and for the models in ../fixtures.
const { build } = await import('esbuild');
await build({
  entryPoints: { suite: join(backend, 'test/suite/run.ts'), bench: join(root, 'bench/gpu.ts') },
  outdir: join(kit, 'dist'),
  outExtension: { '.js': '.mjs' },
  tsconfig: join(root, 'tsconfig.json'),
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
});
const addon = isEmulated ? 'test/emulator/build/tokenstep-emulated.node' : 'build/tokenstep-cuda.node';
cpSync(join(backend, addon), join(kit, 'dist/tokenstep-cuda.node'));
cpSync(join(root, 'packages/backend-cpu/build/tokenstep-cpu.node'), join(kit, 'dist/tokenstep-cpu.node'));
for (const folder of ['tiny', 'variants', 'retrieval', 'draft-heads'])
  cpSync(join(root, 'test/fixtures', folder), join(kit, 'fixtures', folder), { recursive: true });
cpSync(join(backend, 'test/suite/run.sh'), join(kit, 'run.sh'));

if (has('--run')) run('bash', [join(kit, 'run.sh')]);
if (has('--pack')) {
  const archive = `${kit}.tar.xz`;
  cpSync(process.execPath, join(kit, 'node'), { dereference: true });
  run('tar', ['-C', join(root, 'build'), '--use-compress-program', 'xz -T0 -2', '-cf', archive, 'gpu-kit']);
  const mebibytes = statSync(archive).size / 2 ** 20;
  console.log(`${archive} is ${mebibytes.toFixed(1)} MiB. Unpack it on the GPU's machine, and run gpu-kit/run.sh.`);
  if (mebibytes >= 60) throw new Error('The archive should be under 60 MiB.');
}
