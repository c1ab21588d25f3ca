import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import { conformanceSuite } from '@tokenstep/core/testing';
import { describe, test } from 'vitest';
import { ARCHITECTURES, fixture } from '../../../test/support/sources';

const cases = ARCHITECTURES.flatMap((name) => supportedIsas().map((isa) => ({ name, isa })));

describe.each(cases)('$name on $isa', ({ name, isa }) => {
  const seed = cases.findIndex((other) => other.name === name && other.isa === isa);
  const quantize = ([undefined, 'q8_0', 'q4_0'] as const)[seed % 3];
  const load = () => cpu({ isa, threads: 2 }).load(fixture(`tiny/${name}`), { quantize });
  for (const check of conformanceSuite(load, seed)) test(check.name, check.run);
});
