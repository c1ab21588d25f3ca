// Makes this process load the emulated addon wherever it asks for the real one. The package itself has no such switch.
const { join } = process.getBuiltinModule('node:path');

/** @type {{ _resolveFilename: (request: string, ...rest: unknown[]) => string }} */
const loader = /** @type {never} */ (process.getBuiltinModule('node:module'));
const resolve = loader._resolveFilename;
loader._resolveFilename = (request, ...rest) =>
  request.endsWith('tokenstep-cuda.node')
    ? join(__dirname, 'build/tokenstep-emulated.node')
    : resolve(request, ...rest);
