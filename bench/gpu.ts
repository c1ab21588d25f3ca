// Measures all that there is to measure on a machine with a GPU, and writes it as a page of the docs.
//
//   [model.gguf | its parts, in order]   real weights, to compare with the CPU's results
//   --llama-bench 'name=path flags'      a CUDA build of llama.cpp. Default: a llama-bench on the PATH
//   --python path                        one with PyTorch and transformers. Default: python3
//   --only real,gpu,cpu                  which parts to measure
//   --tiny                               tries it all on a tiny model, as under the emulator
//   --page path                          where to write. Default: gpu-benchmarks.md
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { cuda } from '@tokenstep/backend-cuda';
import { timeProcessors } from './gpu/cpu';
import { PyTorch } from './gpu/pytorch';
import { checkRealWeights } from './gpu/real-weights';
import { FULL, TINY } from './gpu/scale';
import { timeGpu } from './gpu/speed';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    'llama-bench': { type: 'string' },
    python: { type: 'string', default: 'python3' },
    only: { type: 'string', default: 'real,gpu,cpu' },
    tiny: { type: 'boolean' },
    page: { type: 'string', default: 'gpu-benchmarks.md' },
  },
});

const gpu = cuda();
const scale = values.tiny ? TINY : FULL;
const wants = (part: string): boolean => values.only.split(',').includes(part);
const isOnPath = !spawnSync('llama-bench', ['--help']).error;
const llamaBench = values['llama-bench'] ?? (isOnPath ? 'llama.cpp=llama-bench' : undefined);
const sections: string[] = [];

/** The page is written after each section, so a run that is cut off leaves what it has measured. */
function report(section: string): void {
  console.log(`${section}\n`);
  sections.push(section);
  writeFileSync(values.page, `${sections.join('\n\n')}\n`);
}

report(`# The tables of a machine with a GPU

One run of \`bench/gpu.ts\` wrote this page, on an ${gpu.device.name}, whose memory has a peak of
${(gpu.device.bytesPerSecond / 1e9).toFixed(0)} GB/s. [Running on a GPU](cuda.md#speed) has the method.`);

const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
// It compiles its kernels while the real weights are checked.
const pyTorch = wants('gpu') ? new PyTorch(values.python, scale) : undefined;
try {
  if (wants('real') && positionals.length > 0) report(await checkRealWeights(gpu, positionals, folder));
  if (pyTorch) for await (const section of timeGpu(gpu, scale, folder, { llamaBench, pyTorch })) report(section);
  pyTorch?.close();
  if (wants('cpu')) report(await timeProcessors(scale, folder, llamaBench));
} finally {
  pyTorch?.close();
  rmSync(folder, { recursive: true });
}
