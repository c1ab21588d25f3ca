import { defineConfig } from 'tsup';
import { library } from '../../tsup.base';

// Zod and Hono's Node adapter would take 8 MB to install. As dev dependencies they are bundled, without their sources.
export default defineConfig({
  ...library,
  esbuildOptions: (options, context) => {
    library.esbuildOptions?.(options, context);
    options.sourcesContent = false;
  },
});
