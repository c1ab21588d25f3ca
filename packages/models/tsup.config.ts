// Both entry points must have the same registry of architectures and the same classes. esbuild gives ES modules a
// shared chunk, but it cannot split CommonJS, and tsup's own splitting breaks a `yield` that follows `??`. So the
// CommonJS code is one bundle, from which the entry points only re-export.
import type { Plugin } from 'esbuild';
import { defineConfig } from 'tsup';
import { library } from '../../tsup.base';

const reexportFromBundle: Plugin = {
  name: 'reexport-from-bundle',
  setup(build) {
    if (build.initialOptions.format !== 'cjs') return;
    build.onResolve({ filter: /^\./ }, ({ kind }) =>
      kind === 'entry-point' ? undefined : { path: './all-exports.cjs', external: true },
    );
  },
};

export default defineConfig([
  {
    ...library,
    entry: { index: 'src/index.ts', kit: 'src/kit.ts' },
    esbuildPlugins: [reexportFromBundle],
    // The two builds run at once, so this one must not remove what the other writes.
    clean: ['!all-exports.cjs*'],
  },
  { ...library, entry: ['src/all-exports.ts'], format: 'cjs', dts: false, clean: false },
]);
