import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const packages = fileURLToPath(new URL('packages', import.meta.url));

export default defineConfig({
  // Tests import the sources. Only the tests of the command line and of the examples run the built packages.
  resolve: {
    alias: [
      { find: '@tokenstep/core/authoring', replacement: `${packages}/core/src/authoring.ts` },
      { find: '@tokenstep/core/testing', replacement: `${packages}/core/src/testing/index.ts` },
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
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
