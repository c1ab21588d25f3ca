import type { Options } from 'tsup';

/** How every library is built: ESM, CommonJS and types for both. */
export const library: Options = {
  entry: ['src/index.ts'],
  format: ['esm', 'cjs'],
  target: 'node20',
  // `Sequence` and `Model` are disposable, whatever `lib` the user compiles with.
  dts: { banner: '/// <reference lib="esnext.disposable" />' },
  sourcemap: true,
  clean: true,
  esbuildOptions: (options, { format }) => {
    // A second set of maps would make an install a megabyte larger. The bundles are not minified.
    if (format === 'cjs') options.sourcemap = false;
  },
};

/** A library that finds files from `import.meta.url`. */
export const libraryWithFiles: Options = {
  ...library,
  define: { 'import.meta.url': 'moduleUrl' },
  inject: ['../../scripts/module-url.mjs'],
  esbuildOptions: (options, context) => {
    library.esbuildOptions?.(options, context);
    options.logOverride = { 'empty-import-meta': 'silent' };
  },
};
