import type { Token } from '@tokenstep/core';
import { scoreTokens } from '@tokenstep/core/authoring';
import { compileGrammar } from '@tokenstep/grammar';
import { withProcessor } from '@tokenstep/sampler';
import { chainDrafters } from '@tokenstep/speculative';
import { invalidValue } from '../api-error';
import type { Job, Service } from '../generation/job';
import type { SharedOptions } from '../generation/options';
import { promptTokens } from '../generation/prompt';
import { serve } from '../generation/serve';
import type { Task } from '../generation/task';
import { readBody } from '../request/body';
import { checkSchemas } from '../request/checks';
import { completionFields, listPrompts, type CompletionBody } from '../request/completion';
import { answerGrammar, answerSchema } from '../request/fields';
import { ChoicesResponder, type Dialect } from '../response/choices-responder';
import { ScoredText } from '../response/scored-text';
import { TextWriter, type Echo } from '../response/text-writer';

const dialect: Dialect = { object: 'text_completion', chunkObject: 'text_completion' };

/** OpenAI's default. */
const MAX_TOKENS = 16;

export async function completions(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, completionFields);
  checkSchemas([['response_format', answerSchema(body)]], service.limits);
  if (body.echo && body.resume)
    throw invalidValue('echo', 'would repeat the prompt in mid-stream: leave it out to resume');
  const prepare = (job: Job, shared: SharedOptions): Promise<Task> => completionTask(job, body, shared);
  return serve(service, { request, body, idPrefix: 'cmpl-', promptCount: listPrompts(body).length, prepare });
}

async function completionTask(job: Job, body: CompletionBody, shared: SharedOptions): Promise<Task> {
  const { model } = job;
  const schema = answerSchema(body);
  const source = answerGrammar(body) ?? (schema && { schema });
  const constraint = source && job.own(await compileGrammar(model, source));
  if (!shared.hooks?.length) await constraint?.catchUp(body.resume?.token_ids ?? []);
  const prompts: (readonly Token[])[] = [];
  const writers: (() => TextWriter)[] = [];
  for (const given of listPrompts(body)) {
    if (given.length === 0) throw invalidValue('prompt', 'is empty: give some text or at least one token');
    const tokens = await promptTokens(job, given);
    const echo = body.echo ? await echoOf(job, given, tokens, body, shared) : undefined;
    prompts.push(tokens);
    writers.push(() => new TextWriter(model.tokenizer, body, echo));
  }
  const options = {
    ...shared,
    maxTokens: body.max_tokens ?? MAX_TOKENS,
    logprobs: body.logprobs,
    sampler: constraint ? withProcessor(shared.sampler, constraint.processor) : shared.sampler,
    drafter: chainDrafters(constraint?.drafter, shared.drafter),
  };
  const responder = new ChoicesResponder(job, dialect, writers, shared.seed);
  return { prompts, options, hasGrammar: constraint !== undefined, responder };
}

async function echoOf(
  { model, signal }: Job,
  given: string | readonly Token[],
  tokens: readonly Token[],
  { logprobs }: CompletionBody,
  { priority, cacheKey, sharePrefix }: SharedOptions,
): Promise<Echo> {
  const text = typeof given === 'string' ? given : model.tokenizer.decode(tokens);
  if (logprobs === undefined) return { text };
  const scores = scoreTokens(model, tokens, { logprobs, signal, priority, cacheKey, sharePrefix });
  return { text, scored: await ScoredText.ofPrompt(model.tokenizer, text, tokens, scores) };
}
