// Makes this process load the emulated addon wherever it asks for the real one. The package itself has no such switch.
const Module = require('node:module');
const { join } = require('node:path');

const resolve = Module._resolveFilename;
Module._resolveFilename = (request, ...rest) =>
  request.endsWith('tokenstep-cuda.node') ? join(__dirname, 'build/tokenstep-emulated.node') : resolve(request, ...rest);
