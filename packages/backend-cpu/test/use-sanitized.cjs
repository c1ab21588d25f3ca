// Makes this process load the addon that scripts/sanitize.mjs built wherever it asks for the real one.
const dlopen = process.dlopen.bind(process);
process.dlopen = (module, path, ...flags) =>
  dlopen(module, path.endsWith('tokenstep-cpu.node') ? String(process.env.SANITIZED_ADDON) : path, ...flags);
