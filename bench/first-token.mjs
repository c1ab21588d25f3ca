// node first-token.mjs <engine> <model.gguf> <threads>
// What a user's shortest program does. Prints the seconds from the start of the process to the text of the first
// token, and the peak resident MiB.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const [engine, modelPath, threads] = [process.argv[2], process.argv[3], Number(process.argv[4])];
const prompt = 'The keeper of the lighthouse wrote in his log every evening that';

if (engine === 'tokenstep') {
  const [{ cpu }, { generate }] = await Promise.all([import('@tokenstep/backend-cpu'), import('@tokenstep/core')]);
  await generate(await cpu({ threads }).load(modelPath), { prompt, maxTokens: 1 });
} else {
  const entry = createRequire(new URL('peer/', import.meta.url)).resolve('node-llama-cpp');
  const { getLlama } = await import(pathToFileURL(entry).href);
  const llama = await getLlama({ gpu: false, build: 'never', maxThreads: threads, logLevel: 'error' });
  const model = await llama.loadModel({ modelPath });
  const context = await model.createContext({ contextSize: 256, threads, flashAttention: true });
  const { value } = await context.getSequence().evaluate(model.tokenize(prompt), { yieldEogToken: true }).next();
  model.detokenize([value]);
}
const seconds = performance.now() / 1000;
// On Linux, maxRSS starts from the parent's.
const status = process.platform === 'linux' ? readFileSync('/proc/self/status', 'utf8') : '';
const kibibytes = Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? process.resourceUsage().maxRSS);
console.log(JSON.stringify({ seconds, memory: kibibytes / 1024 }));
process.exit();
