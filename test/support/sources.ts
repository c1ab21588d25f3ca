import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export const SMOLLM2 = 'hf:HuggingFaceTB/SmolLM2-135M-Instruct';
export const GPT2 = 'hf:openai-community/gpt2';
export const MINILM = 'hf:sentence-transformers/all-MiniLM-L6-v2';

export const ARCHITECTURES = [
  'llama',
  'qwen2',
  'qwen3',
  'gpt2',
  'mistral',
  'phi3',
  'gemma3',
  'smollm3',
  'qwen3moe',
  'qwen35',
  'qwen35moe',
  'bdh',
  'gemma4',
  'gptoss',
  'ministral3',
  'lfm2',
  'deepseek3',
  'nemotronhmoe',
  'qwen4moe',
  'bdh-summary',
];

/** The tiny models that have no operation or kind of cache that those lack. Fewer tests run on them. */
export const RELATED_ARCHITECTURES = [
  'gemma4moe',
  'olmo3',
  'granite',
  'granitemoe',
  'granitehybrid',
  'granitehybrid-dense',
  'lfm2moe',
  'glm4moelite',
  'glm4moe',
  'nemotronh',
  'qwen3next',
];

export const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
export const readFixture = (name: string) => JSON.parse(readFileSync(fixture(name), 'utf8'));
