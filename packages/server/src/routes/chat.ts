import { prepareChat, type ChatRequest } from '@tokenstep/chat';
import type { Message } from '@tokenstep/core';
import { invalidValue } from '../api-error';
import type { RequestSettings } from '../configure';
import type { Job, Service } from '../generation/job';
import type { SharedOptions } from '../generation/options';
import { contextOverflow, rethrowOverflow } from '../generation/prompt';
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
};

export async function chatCompletions(service: Service, request: Request): Promise<Response> {
  const body = await readBody(request, chatFields, service.limits.maxBodyBytes);
  checkChat(body, service.limits);
  const messages = readMessages(body, service.limits);
  const prepare = (job: Job, shared: SharedOptions, { replyFormat }: RequestSettings): Promise<Task> =>
    chatTask(job, { ...shared, ...toChatRequest(body, messages), format: replyFormat });
  return serve(service, { request, body, dialect, promptCount: 1, prepare });
}

function toChatRequest(body: ChatBody, messages: Message[]): ChatRequest {
  const { tool_choice: choice, reasoning_effort: effort } = body;
  return {
    messages,
    // `strict: false` only lets a schema through that cannot be wholly enforced. A forced call still keeps to the rest.
    tools: body.tools.map(({ function: { name, description, parameters, strict } }) => ({
      name,
      description: description ?? undefined,
      parameters: parameters ?? undefined,
      strict: strict ? true : undefined,
    })),
    toolChoice: typeof choice === 'string' ? choice : { name: choice.function.name },
    parallelCalls: body.parallel_tool_calls,
    schema: answerSchema(body),
    // A client of this API writes the whole prompt itself.
    describeSchema: false,
    thinking: effort === 'none' ? false : effort && { effort },
    chat: { variables: body.chat_template_kwargs },
    maxTokens: body.max_completion_tokens ?? body.max_tokens,
    logprobs: body.logprobs ? (body.top_logprobs ?? 0) : undefined,
  };
}

async function chatTask(job: Job, request: ChatRequest): Promise<Task> {
  const { model } = job;
  if (!model.tokenizer.hasChatTemplate) throw invalidValue('model', 'has no chat template: use /v1/completions');
  // Each takes at least a token, and rendering them would hold up the event loop.
  if (request.messages.length > model.info.contextLength) throw contextOverflow(model, 'messages');
  const prepared = job.own(
    await prepareChat(model, request).catch((error: unknown) => rethrowOverflow(model, 'messages', error)),
  );
  const { options, hasGrammar } = prepared;
  const writer = (): ChatWriter => new ChatWriter(model.tokenizer, prepared.reader(), job.body.stream);
  return { prompts: [{ tokens: options.prompt, writer }], options, hasGrammar };
}
