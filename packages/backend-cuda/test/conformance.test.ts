import { testEmulated } from './emulated';
import { conformanceChecks } from './suite';

/** The emulator takes half a minute for each model, and these have every kind of cache. A GPU runs them all. */
const MODELS = ['llama', 'gemma4', 'gptoss', 'deepseek3', 'lfm2', 'nemotronhmoe', 'qwen4moe', 'bdh-summary', 'bert'];

testEmulated(() => conformanceChecks().filter(({ name }) => MODELS.some((model) => name.startsWith(`${model}:`))));
