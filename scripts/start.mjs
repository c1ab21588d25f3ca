// `npm start`, or `npm start -- "a question of your own"`.
import './setup.mjs';
import { join } from 'node:path';
import { root, run } from './run.mjs';

const model = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct';
const question = process.argv.slice(2).join(' ') || 'What is the capital of France, and what is it known for?';

console.error(`\n> ${question}\n`);
const cli = join(root, 'packages/cli/bin/tokenstep.js');
run(process.execPath, [cli, 'run', '--quantize', 'q8_0', '--max-tokens', '256', '--', model, question]);
