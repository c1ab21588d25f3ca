import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const packages = fileURLToPath(new URL('packages', import.meta.url));

/** The emulated GPU's files are small but slow. Started last, one would run on while the other processors idle. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isSlow = ({ moduleId }: TestSpecification): number => Number(moduleId.includes('/backend-cuda/'));
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  // Tests import the sources. Only the tests of the command line and of the examples run the built packages.
  resolve: {
    alias: [
      { find: '@tokenstep/core/authoring', replacement: `${packages}/core/src/authoring.ts` },
      { find: '@tokenstep/core/testing', replacement: `${packages}/core/src/testing/index.ts` },
      { find: '@tokenstep/models/kit', replacement: `${packages}/models/src/kit.ts` },
      { find: /^@tokenstep\/([\w-]+)$/, replacement: `${packages}/$1/src/index.ts` },
    ],
  },
  // Node 20 does not parse `using`.
  oxc: { target: 'node20' },
  test: {
    include: ['packages/*/test/**/*.test.ts', 'test/*.test.ts'],
    globalSetup: 'test/download-models.ts',
    setupFiles: 'test/seed.ts',
    // By default one processor is left idle, which on two is half of them.
    maxWorkers: '100%',
    sequence: { sequencer: SlowFirst },
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
