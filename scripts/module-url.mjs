// Stands for `import.meta.url` in a built package. That is missing in CommonJS: in our own build of it, and in a user's
// bundle of our ES module.
import { pathToFileURL } from 'node:url';

export const { url: moduleUrl = pathToFileURL(__filename).href } = import.meta;
