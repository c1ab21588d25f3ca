import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    globalSetup: 'registry.ts',
    maxWorkers: '100%',
    // Without a compiler cache, two of the tests compile every kernel.
    testTimeout: 900_000,
    hookTimeout: 180_000,
  },
});
