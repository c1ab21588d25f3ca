// `npm run build:cuda`. The variable CUDAARCHS, such as 90 or "86;89", builds for fewer GPUs and so more quickly.
import './setup.mjs';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const { stdout } = spawnSync(process.env.CUDACXX ?? 'nvcc', ['--version'], { encoding: 'utf8' });
const release = /release (\d+)\.(\d+)/.exec(stdout ?? '');
if (!release || Number(release[1]) < 13) {
  const found = release ? `this is ${release[1]}.${release[2]}` : 'it was not found';
  console.error(
    `The CUDA backend needs nvcc 13.0 or later, and ${found}. Install the CUDA toolkit, or name it in CUDACXX.`,
  );
  process.exit(1);
}
run(process.execPath, [join(root, 'scripts/build-addon.mjs')], { cwd: join(root, 'packages/backend-cuda') });
