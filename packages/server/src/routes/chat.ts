import {
  createReplyParser,
  detectReplyFormat,
  withVisibleCalls,
  type Message,
  type ReplyFormat,
} from '@tokenstep/core';
import { compileReplyGrammar, type Constraint } from '@tokenstep/grammar';
import { invalidValue } from '../api-error';
import type { RequestSettings } from '../configure';
import type { Job, Service } from '../generation/job';
import { promptTokens } from '../generation/prompt';
import { serve } from '../generation/serve';
import type { Dialect, Task } from '../generation/task';
import { readBody } from '../request/body';
import { chatFields, checkChat, readMessages, type ChatBody } from '../request/chat';
import { answerSchema } from '../request/fields';
import { ChatWriter } from '../response/chat-writer';

const dialect: Dialect = {
  idPrefix: 'chatcmpl-',
  object: 'chat.completion',
  chunkObject: 'chat.completion.chunk',
  isChat: true,
};

export async function chatCompletions(service: Service, request: Request): Promise<Response> {
  const body = await readBody(request, chatFields, service.limits.maxBodyBytes);
  checkChat(body, service.limits);
  const messages = readMessages(body, service.limits);
  const prepare = (job: Job, settings: RequestSettings): Promise<Task> => chatTask(job, body, messages, settings);
  return serve(service, { request, body, dialect, promptCount: 1, prepare });
}

async function chatTask(job: Job, body: ChatBody, messages: Message[], settings: RequestSettings): Promise<Task> {
  const { tokenizer } = job.model;
  if (!tokenizer.hasChatTemplate) throw invalidValue('model', 'has no chat template: use /v1/completions');
  const tools = body.tools.map(({ function: { name, description, parameters } }) => ({
    name,
    ...(description !== undefined && { description }),
    ...(parameters && { parameters }),
  }));
  const tokens = promptTokens(job.model, 'messages', (limit) =>
    tokenizer.encodeChat(withVisibleCalls(tokenizer, messages), { tools, variables: body.chat_template_kwargs, limit }),
  );
  const format = { ...detectReplyFormat(tokenizer, tokens), ...settings.replyFormat };
  const callable = body.tool_choice === 'none' ? [] : tools;
  if (callable.length > 0 && !format.toolFormat) {
    const problem = "cannot be used: the model's chat template has no tool calls in Qwen's or Llama 3's format";
    throw invalidValue('tools', problem, 'unsupported_parameter');
  }

  function writer(): ChatWriter {
    const parser = createReplyParser(tokenizer, { format, tools: callable, stop: body.stop });
    // The client has what these gave.
    parser.push(body.resume?.token_ids ?? []);
    return new ChatWriter(tokenizer, parser);
  }

  return {
    prompts: [{ tokens, writer }],
    maxTokens: body.max_completion_tokens ?? body.max_tokens,
    logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
    constraint: await constraintOf(job, body, format),
  };
}

/** A reply that may be anything needs none. */
async function constraintOf(job: Job, body: ChatBody, format: ReplyFormat): Promise<Constraint | undefined> {
  const { tool_choice: choice, parallel_tool_calls: parallelCalls } = body;
  const schema = answerSchema(body);
  const tools = (format.toolFormat ? body.tools : []).map(({ function: { name, parameters, strict } }) => ({
    name,
    parameters,
    strict: strict === true,
  }));
  const limitsCalls = choice !== 'auto' || !parallelCalls || tools.some(({ strict }) => strict);
  if (!schema && !(tools.length > 0 && limitsCalls)) return undefined;
  const toolChoice = typeof choice === 'string' ? choice : { name: choice.function.name };
  return job.own(await compileReplyGrammar(job.model, { format, schema, tools, toolChoice, parallelCalls }));
}
