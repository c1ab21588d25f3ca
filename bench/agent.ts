// Runs one agent through each chat route of a server that it starts, with the API's own client and one seed.
// It fails unless every run calls the tool, answers from its result, and says exactly what the others said.
//
//   npm run bench:agent -- <model> [--quantize q8_0] [--thinking low] [--force] [--seed 1]
import { isDeepStrictEqual, parseArgs } from 'node:util';
import Anthropic from '@anthropic-ai/sdk';
import { cpu } from '@tokenstep/backend-cpu';
import type { LoadOptions } from '@tokenstep/core';
import { createHandler, listen } from '@tokenstep/server';
import OpenAI from 'openai';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quantize: { type: 'string' },
    thinking: { type: 'string', default: 'none' },
    seed: { type: 'string', default: '1' },
    // For a model too small to decide for itself: the first turn must call the tool, and the second may not.
    force: { type: 'boolean', default: false },
  },
});
if (positionals.length !== 1) throw new Error('Name one model, such as hf:HuggingFaceTB/SmolLM3-3B.');

const QUESTION = 'How warm is it in Oslo now?';
const RESULT = 'It is 17 degrees Celsius.';
const MAX_TOKENS = flags.thinking === 'none' ? 256 : 2048;
const effort = flags.thinking as 'none' | 'low' | 'medium' | 'high';
const weather = { name: 'weather', description: 'The temperature in a city now' };
const parameters = { type: 'object' as const, properties: { city: { type: 'string' } }, required: ['city'] };

interface Turn {
  readonly text: string;
  readonly calls: readonly unknown[];
}

/** Takes the agent's next turn, and adds it and the results of its calls to the conversation. */
type Step = (choice: 'auto' | 'required' | 'none') => Promise<Turn>;

function chatCompletions(client: OpenAI): Step {
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: 'user', content: QUESTION }];
  return async (choice) => {
    const { choices } = await client.chat.completions.create({
      model: 'm',
      messages,
      tools: [{ type: 'function', function: { ...weather, parameters } }],
      tool_choice: choice,
      reasoning_effort: effort,
      max_completion_tokens: MAX_TOKENS,
    });
    const { message } = choices[0];
    const calls = (message.tool_calls ?? []).filter((call) => call.type === 'function');
    messages.push(message, ...calls.map(({ id }) => ({ role: 'tool' as const, tool_call_id: id, content: RESULT })));
    return { text: message.content ?? '', calls: calls.map((call): unknown => JSON.parse(call.function.arguments)) };
  };
}

function responses(client: OpenAI): Step {
  const input: OpenAI.Responses.ResponseInput = [{ role: 'user', content: QUESTION }];
  return async (choice) => {
    const { output, output_text: text } = await client.responses.create({
      model: 'm',
      input,
      tools: [{ type: 'function', ...weather, parameters, strict: false }],
      tool_choice: choice,
      reasoning: { effort },
      max_output_tokens: MAX_TOKENS,
    });
    const calls = output.filter((item) => item.type === 'function_call');
    input.push(
      ...output.map(({ id = '' }) => ({ type: 'item_reference' as const, id })),
      ...calls.map(({ call_id }) => ({ type: 'function_call_output' as const, call_id, output: RESULT })),
    );
    return { text, calls: calls.map((call): unknown => JSON.parse(call.arguments)) };
  };
}

function anthropicMessages(client: Anthropic): Step {
  const messages: Anthropic.MessageParam[] = [{ role: 'user', content: QUESTION }];
  return async (choice) => {
    const { content } = await client.messages.create({
      model: 'm',
      messages,
      tools: [{ ...weather, input_schema: parameters }],
      tool_choice: { type: choice === 'required' ? 'any' : choice },
      ...(effort === 'none' ? { thinking: { type: 'disabled' } } : { output_config: { effort } }),
      max_tokens: MAX_TOKENS,
    });
    const calls = content.filter((block) => block.type === 'tool_use');
    const results = calls.map(({ id }) => ({ type: 'tool_result' as const, tool_use_id: id, content: RESULT }));
    messages.push({ role: 'assistant', content }, { role: 'user', content: results });
    const text = content.map((block) => (block.type === 'text' ? block.text : '')).join('');
    return { text, calls: calls.map((call) => call.input) };
  };
}

async function runAgent(step: Step): Promise<Turn[]> {
  const turns = [await step(flags.force ? 'required' : 'auto')];
  while (turns.length < 5 && turns[turns.length - 1].calls.length > 0)
    turns.push(await step(flags.force ? 'none' : 'auto'));
  return turns;
}

await using model = await cpu().load(positionals[0], { quantize: flags.quantize as LoadOptions['quantize'] });
const handler = createHandler({ models: { m: model }, sampling: { seed: Number(flags.seed) } });
await using server = await listen(handler, { port: 0 });
const openAi = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: 'none' });
const routes = {
  '/v1/chat/completions': chatCompletions(openAi),
  '/v1/responses': responses(openAi),
  '/v1/messages': anthropicMessages(new Anthropic({ baseURL: server.url, apiKey: 'none', authToken: null })),
};

let first: Turn[] | undefined;
for (const [route, step] of Object.entries(routes)) {
  const turns = await runAgent(step);
  first ??= turns;
  const checks = {
    calledTheTool: turns[0].calls.length > 0,
    usedItsResult: turns.length > 1 && turns[turns.length - 1].text.includes('17'),
    sameAsTheFirstRoute: isDeepStrictEqual(turns, first),
  };
  console.log(route, checks, JSON.stringify(turns));
  if (Object.values(checks).includes(false)) process.exitCode = 1;
}
