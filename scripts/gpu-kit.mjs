// Gathers all that tests and times a GPU into a folder that needs nothing else but a driver and the CUDA toolkit.
//
//   --run        runs it here, and writes docs/gpu-benchmarks.md. Arguments after a `--` go to bench/gpu.ts
//   --pack       makes an archive of it, Node included, for a machine that is offline
//   --emulated   puts the emulator in place of the CUDA addon, to try the kit without a GPU
import { cpSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const has = (/** @type {string} */ flag) => process.argv.includes(flag);
const backend = join(root, 'packages/backend-cuda');
const kit = join(root, 'build/gpu-kit');
const isEmulated = has('--emulated');
const MOST_BYTES = 60 * 2 ** 20;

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
cpSync(join(root, 'bench/gpu/time_pytorch.py'), join(kit, 'dist/time_pytorch.py'));

/** @param {number} bytes - The most that they may take. */
function addWeights(bytes) {
  const script = ['--import', 'tsx', 'bench/gpu/first-layers.ts'];
  run(process.execPath, [...script, join(kit, 'weights'), String(bytes)], { cwd: root });
}

if (has('--run')) {
  addWeights(Infinity);
  const given = process.argv.includes('--') ? process.argv.slice(process.argv.indexOf('--') + 1) : [];
  const page = isEmulated ? ['--tiny', '--page', join(kit, 'page.md')] : ['--page', 'docs/gpu-benchmarks.md'];
  run('bash', [join(kit, 'run.sh'), ...page, ...given], { cwd: root });
} else if (has('--pack')) {
  const archive = `${kit}.tar.xz`;
  const pack = () => {
    run('tar', ['-C', join(root, 'build'), '-I', 'xz -T0 --x86 --lzma2=preset=6', '-cf', archive, 'gpu-kit']);
    return statSync(archive).size;
  };
  run('strip', ['-o', join(kit, 'node'), process.execPath]);
  addWeights(MOST_BYTES - pack());
  const bytes = pack();
  console.log(`${archive} is ${(bytes / 2 ** 20).toFixed(1)} MiB. Unpack it beside the GPU, and run gpu-kit/run.sh.`);
  if (bytes > MOST_BYTES) throw new Error('The archive should be under 60 MiB.');
}
