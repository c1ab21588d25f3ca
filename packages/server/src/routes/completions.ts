import { score, type Token, type TokenLogprobs } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { withProcessor } from '@tokenstep/sampler';
import { invalidValue } from '../api-error';
import type { Job, Service } from '../generation/job';
import { chain, type SharedOptions } from '../generation/options';
import { promptTokens } from '../generation/prompt';
import { serve } from '../generation/serve';
import type { Dialect, Prompt, Task } from '../generation/task';
import { readBody } from '../request/body';
import { checkSchemas } from '../request/checks';
import { completionFields, listPrompts, type CompletionBody } from '../request/completion';
import { answerSchema } from '../request/fields';
import { echoOf, TextWriter } from '../response/text-writer';

const dialect: Dialect = {
  idPrefix: 'cmpl-',
  object: 'text_completion',
  chunkObject: 'text_completion',
};

/** OpenAI's default. */
const MAX_TOKENS = 16;

export async function completions(service: Service, request: Request): Promise<Response> {
  const body = await readBody(request, completionFields, service.limits.maxBodyBytes);
  checkSchemas([['response_format', answerSchema(body)]], service.limits);
  if (body.echo && body.resume)
    throw invalidValue('echo', 'would repeat the prompt in mid-stream: leave it out to resume');
  const prepare = (job: Job, shared: SharedOptions): Promise<Task> => completionTask(job, body, shared);
  return serve(service, { request, body, dialect, promptCount: listPrompts(body).length, prepare });
}

async function completionTask(job: Job, body: CompletionBody, shared: SharedOptions): Promise<Task> {
  const { model } = job;
  const { tokenizer } = model;
  const schema = answerSchema(body);
  const constraint = schema && job.own(await compileGrammar(model, { schema }));
  const prompts: Prompt[] = [];
  for (const given of listPrompts(body)) {
    if (given.length === 0) throw invalidValue('prompt', 'is empty: give some text or at least one token');
    // Whoever writes a raw prompt writes its special tokens too.
    const tokens = promptTokens(model, 'prompt', (limit) =>
      typeof given === 'string' ? tokenizer.encode(given, { parseSpecial: true, limit }) : given,
    );
    const text = (): string => (typeof given === 'string' ? given : tokenizer.decode(tokens));
    const echo = body.echo
      ? echoOf(tokenizer, text(), tokens, await scorePrompt(job, tokens, body, shared))
      : undefined;
    prompts.push({ tokens, writer: () => new TextWriter(tokenizer, echo, body.resume?.token_ids) });
  }
  const options = {
    ...shared,
    maxTokens: body.max_tokens ?? MAX_TOKENS,
    logprobs: body.logprobs,
    sampler: constraint ? withProcessor(shared.sampler, constraint.processor) : shared.sampler,
    drafter: chain([constraint?.drafter, shared.drafter]),
  };
  return { prompts, options, hasGrammar: constraint !== undefined };
}

async function scorePrompt(
  { model, signal }: Job,
  tokens: readonly Token[],
  { logprobs }: CompletionBody,
  { priority, cacheKey, sharePrefix }: SharedOptions,
): Promise<readonly TokenLogprobs[] | undefined> {
  if (logprobs === undefined) return undefined;
  if (tokens.length === 1) return [];
  return (await score(model, tokens, { logprobs, signal, priority, cacheKey, sharePrefix })).logprobs;
}
