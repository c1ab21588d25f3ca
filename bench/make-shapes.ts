// npx tsx bench/make-shapes.ts [format...]
// Writes GGUF files of random weights into bench/models, for timing only. llama.cpp loads them too.
// Arguments are formats for a dense model. With none it writes all that the benchmark has, about 15 GB.
import type { WeightFormat } from '@tokenstep/models';
import { DENSE, EXPERTS, FAMILIES, HYBRID } from './shapes';
import { writeShape } from './write-shape';

const NEWER_FORMATS = ['iq3_s', 'iq3_xxs', 'iq2_s', 'iq2_xs', 'iq2_xxs', 'iq1_m', 'iq1_s', 'nvfp4'] as const;

const asked = process.argv.slice(2) as WeightFormat[];
for (const format of asked) await writeShape(`random-dense-${format.toUpperCase()}`, DENSE, format);
if (asked.length === 0) {
  await writeShape('random-hybrid-Q4_K', HYBRID);
  await writeShape('random-experts-Q4_K', EXPERTS);
  await writeShape('random-dense-Q2_K', DENSE, 'q2_k');
  for (const [name, design] of Object.entries(FAMILIES)) await writeShape(`shape-${name}`, design);
  for (const format of NEWER_FORMATS) await writeShape(`shape-dense-${format.toUpperCase()}`, DENSE, format);
}
