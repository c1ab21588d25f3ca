// npx tsx bench/grammar.ts
// Milliseconds to compile a grammar, and to mask one row along a text that it allows, on SmolLM2's vocabulary.
import { cpu } from '@tokenstep/backend-cpu';
import { compileGrammar, compileReplyGrammar, type Constraint } from '@tokenstep/grammar';
import { median } from './statistics';

const SENTENCE = 'the keeper of the lighthouse wrote in his log every evening';

const object = (properties: object): Record<string, unknown> => ({ properties, required: Object.keys(properties) });
const person = object({ name: { type: 'string' }, age: { type: 'integer' } });
const personText = `{"name": "${SENTENCE}", "age": 12}`;

await using model = await cpu({ threads: 1 }).load('hf:HuggingFaceTB/SmolLM2-135M-Instruct');

const schema = (of: object) => () => compileGrammar(model, { schema: of });
const call = (toolFormat: 'qwen-json' | 'qwen-xml') => () =>
  compileReplyGrammar(model, {
    format: { toolFormat, thinking: 'open' },
    tools: [{ name: 'f', parameters: person }],
    toolChoice: 'required',
  });

const CASES: [string, () => Promise<Constraint>, string][] = [
  ["A model's first grammar", schema({ const: 1 }), '1'],
  ['An object', schema(person), personText],
  ['The same, from the cache', schema(person), personText],
  ['A string with a maxLength', schema({ maxLength: 1000 }), `"${SENTENCE}"`],
  ['A pattern that counts letters', schema({ pattern: '^[a-z ]{1,200}$' }), `"${SENTENCE}"`],
  [
    'Thinking and a call, qwen-json',
    call('qwen-json'),
    `${SENTENCE}</think><tool_call>\n{"name": "f", "arguments": ${personText}`,
  ],
  [
    'Thinking and a call, qwen-xml',
    call('qwen-xml'),
    `${SENTENCE}</think><tool_call>\n<function=f>\n<parameter=name>\n${SENTENCE}`,
  ],
];

function medianMask({ processor }: Constraint, text: string): number {
  const tokens = model.tokenizer.encode(text);
  const logits = new Float32Array(model.info.vocabSize);
  const times = tokens.map((_, length) => {
    const started = performance.now();
    processor(logits, tokens.slice(0, length), { promptLength: 0 });
    return performance.now() - started;
  });
  return median(times);
}

for (const [name, compile, text] of CASES) {
  const started = performance.now();
  using constraint = await compile();
  const compileMs = performance.now() - started;
  console.log(`${name}: compiles in ${compileMs.toFixed(0)}, masks in ${medianMask(constraint, text).toFixed(2)}`);
}
