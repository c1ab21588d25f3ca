// Each client runs an agent at its defaults, given only the address of a server that the test starts.
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import Anthropic from '@anthropic-ai/sdk';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { zodOutputFormat } from '@anthropic-ai/sdk/helpers/zod';
import { ChatAnthropic } from '@langchain/anthropic';
import type { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { HumanMessage, type AIMessageChunk, type BaseMessage } from '@langchain/core/messages';
import { tool as langChainTool } from '@langchain/core/tools';
import { ChatOpenAI } from '@langchain/openai';
import * as agents from '@openai/agents';
import { generateText, Output, stepCountIs, streamText, tool, type LanguageModel } from 'ai';
import OpenAI from 'openai';
import { zodTextFormat } from 'openai/helpers/zod';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { agentModel, ANSWER, parameters, QUESTION, SECOND_PROMPT } from './agent-model';
import { collect, serving } from './serving';

const apiKey = 'sesame';
const input = z.object({ city: z.string() });
const weather = ({ city }: { city: string }) => `17 degrees in ${city}`;
const described = { name: 'weather', description: 'The temperature now' };

const strayRequests: string[] = [];
beforeAll(() => {
  vi.stubGlobal('AI_SDK_LOG_WARNINGS', false);
  agents.setTracingDisabled(true);
  agents.setTraceProcessors([]);
  for (const name of ['LANGSMITH', 'LANGCHAIN'])
    for (const suffix of ['TRACING', 'TRACING_V2']) vi.stubEnv(`${name}_${suffix}`, undefined);
  const { fetch } = globalThis;
  vi.stubGlobal('fetch', (...request: Parameters<typeof fetch>) => {
    const url = request[0] instanceof Request ? request[0].url : String(request[0]);
    if (url.startsWith('http://127.0.0.1:')) return fetch(...request);
    strayRequests.push(url);
    return Promise.reject(new Error(`A client tried to reach ${url}.`));
  });
});
afterEach(() => expect(strayRequests).toEqual([]));

const openAi = (url: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey });
const anthropic = (url: string) => new Anthropic({ baseURL: url, apiKey, authToken: null });
const sdkOpenAi = (url: string) => createOpenAI({ baseURL: `${url}/v1`, apiKey });
const sdkAnthropic = (url: string) => createAnthropic({ baseURL: `${url}/v1`, apiKey });
const agentsRunner = (url: string) =>
  new agents.Runner({
    modelProvider: new agents.OpenAIProvider({ baseURL: `${url}/v1`, apiKey }),
    tracingDisabled: true,
  });
const chatOpenAi = (url: string, useResponsesApi?: boolean) =>
  new ChatOpenAI({ model: 'm', apiKey, configuration: { baseURL: `${url}/v1` }, useResponsesApi });

async function runOpenAi(url: string, stream: boolean) {
  const { responses } = openAi(url);
  const items: OpenAI.Responses.ResponseInput = [{ role: 'user', content: QUESTION }];
  const request = {
    model: 'm',
    input: items,
    tools: [{ type: 'function' as const, ...described, parameters, strict: false }],
  };
  const respond = (): Promise<OpenAI.Responses.Response> =>
    stream ? responses.stream(request).finalResponse() : responses.create(request);
  const { output } = await respond();
  items.push(...(output as OpenAI.Responses.ResponseInput));
  for (const call of output.filter((item) => item.type === 'function_call'))
    items.push({ type: 'function_call_output', call_id: call.call_id, output: weather(JSON.parse(call.arguments)) });
  return (await respond()).output_text;
}

async function runAnthropic(url: string, stream: boolean) {
  const tools = [betaZodTool({ ...described, inputSchema: input, run: weather })];
  const request = { model: 'm', max_tokens: 1024, messages: [{ role: 'user' as const, content: QUESTION }], tools };
  const { content } = await anthropic(url)
    .beta.messages.toolRunner({ ...request, stream })
    .runUntilDone();
  return content.find((block) => block.type === 'text')?.text;
}

async function runAgents(url: string, stream: boolean) {
  const tools = [agents.tool({ ...described, parameters: input, execute: weather })];
  const agent = new agents.Agent({ name: 'Forecaster', model: 'm', instructions: 'Be brief.', tools });
  if (!stream) return (await agentsRunner(url).run(agent, QUESTION)).finalOutput;
  const result = await agentsRunner(url).run(agent, QUESTION, { stream });
  expect((await collect(result.toTextStream())).join('')).toBe(`One moment.${ANSWER}`);
  await result.completed;
  return result.finalOutput;
}

async function runAiSdk(model: LanguageModel, stream: boolean, providerOptions = {}) {
  const tools = { weather: tool({ inputSchema: input, execute: weather }) };
  const request = { model, prompt: QUESTION, tools, stopWhen: stepCountIs(2), providerOptions };
  if (!stream) return (await generateText(request)).text;
  const result = streamText(request);
  expect((await collect(result.fullStream)).filter(({ type }) => type === 'error')).toEqual([]);
  return result.text;
}

async function runLangChain(chat: BaseChatModel, stream: boolean) {
  const weatherTool = langChainTool(weather, { ...described, schema: input });
  const model = chat.bindTools?.([weatherTool]) ?? chat;
  const messages: BaseMessage[] = [new HumanMessage(QUESTION)];
  const respond = async (): Promise<AIMessageChunk> =>
    stream ? (await collect(model.stream(messages))).reduce((sum, chunk) => sum.concat(chunk)) : model.invoke(messages);
  const first = await respond();
  messages.push(first);
  for (const call of first.tool_calls ?? []) messages.push((await weatherTool.invoke(call)) as BaseMessage);
  return (await respond()).text;
}

type Run = (url: string, stream: boolean) => Promise<unknown>;
const withoutThinking = SECOND_PROMPT.replace(/<think>\n.*\n<\/think>\n\n/, '');

const CLIENTS: [name: string, run: Run, secondPrompt?: string][] = [
  ['openai', runOpenAi],
  ['@anthropic-ai/sdk', runAnthropic],
  ['@openai/agents', runAgents],
  ["the AI SDK's OpenAI provider", (url, stream) => runAiSdk(sdkOpenAi(url)('m'), stream)],
  ['the same with store: false', (url, stream) => runAiSdk(sdkOpenAi(url)('m'), stream, { openai: { store: false } })],
  ["the AI SDK's Anthropic provider", (url, stream) => runAiSdk(sdkAnthropic(url)('m'), stream)],
  // These two drop `reasoning_content`, which is not one of OpenAI's fields.
  ["the AI SDK's chat completions", (url, stream) => runAiSdk(sdkOpenAi(url).chat('m'), stream), withoutThinking],
  ["LangChain's ChatOpenAI", (url, stream) => runLangChain(chatOpenAi(url), stream), withoutThinking],
  ['the same on /v1/responses', (url, stream) => runLangChain(chatOpenAi(url, true), stream)],
  [
    "LangChain's ChatAnthropic",
    (url, stream) =>
      runLangChain(
        new ChatAnthropic({ model: 'm', apiKey, anthropicApiUrl: url, clientOptions: { authToken: null } }),
        stream,
      ),
  ],
];

describe.each(CLIENTS)('%s', (_, run, secondPrompt = SECOND_PROMPT) => {
  test.each([false, true])('runs an agent, with stream %s', async (stream) => {
    const { model, lastPrompt } = await agentModel();
    const { url } = await serving(model, { apiKey });
    expect(await run(url, stream)).toBe(ANSWER);
    expect(lastPrompt().slice(-secondPrompt.length)).toBe(secondPrompt);
  });
});

const place = z.object({ city: z.enum(['Oslo']) });
const asked = { model: 'm', max_tokens: 1024, messages: [{ role: 'user' as const, content: QUESTION }] };
const sdkObject = async (model: LanguageModel) =>
  (await generateText({ model, prompt: QUESTION, output: Output.object({ schema: place }) })).output;

test.each<[string, (url: string) => Promise<unknown>]>([
  [
    'openai',
    async (url) =>
      (
        await openAi(url).responses.parse({
          model: 'm',
          input: QUESTION,
          text: { format: zodTextFormat(place, 'place') },
        })
      ).output_parsed,
  ],
  [
    '@anthropic-ai/sdk',
    async (url) => {
      // This client's helper turns an enum into a description, so the schema is put back as it was.
      const format = { ...zodOutputFormat(place), schema: z.toJSONSchema(place) };
      return (await anthropic(url).messages.parse({ ...asked, output_config: { format } })).parsed_output;
    },
  ],
  [
    '@openai/agents',
    async (url) =>
      (await agentsRunner(url).run(new agents.Agent({ name: 'Guide', model: 'm', outputType: place }), QUESTION))
        .finalOutput,
  ],
  ["the AI SDK's OpenAI provider", (url) => sdkObject(sdkOpenAi(url)('m'))],
  ["LangChain's ChatOpenAI", (url) => chatOpenAi(url).withStructuredOutput(place).invoke(QUESTION)],
])('%s gets an answer that fits its schema, from a model that wants another', async (_, ask) => {
  const { model } = await agentModel('{"city":"Orly"}');
  expect(await ask((await serving(model, { apiKey })).url)).toEqual({ city: 'Oslo' });
});
