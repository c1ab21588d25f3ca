// Generates greedily from the model that is given.
const backend = require('@tokenstep/backend-cpu');
const core = require('@tokenstep/core');

void backend
  .cpu({ threads: 2 })
  .load(process.argv[2])
  .then((model) => core.generate(model, { prompt: 'Once upon a time', maxTokens: 16 }))
  .then(({ tokens, text }) => console.log(JSON.stringify({ tokens, text })));
