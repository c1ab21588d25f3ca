// /tokenize and /detokenize, as vLLM has them.
import { createTextStream, type Token } from '@tokenstep/core';
import { encodeText, runInSlices, type Work } from '@tokenstep/core/authoring';
import * as z from 'zod';
import { invalidValue } from '../api-error';
import type { RequestSettings } from '../configure';
import { serveJson } from '../generation/admit';
import type { Job, NamesModel, Service } from '../generation/job';
import { checkKnown } from '../generation/sampling';
import { turnTokens } from '../generation/turn';
import { readBody } from '../request/body';
import { chatFields, readChat } from '../request/chat';
import { tokens as tokenList } from '../request/values';
import { LazyArray } from '../response/json-parts';
import { spell } from '../response/token-cache';

/** It takes all that a chat completion does, so that any such request can be counted as it is. */
const tokenizeFields = chatFields.partial({ messages: true }).extend({
  prompt: z.string().optional(),
  add_special_tokens: z.boolean().optional(),
  return_token_strs: z.boolean().optional(),
});

const detokenizeFields = z.strictObject({ model: z.string(), tokens: tokenList });

export async function tokenize(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, tokenizeFields);
  return serveJson(service, request, body, async (job, settings) => {
    const { tokenizer, info } = job.model;
    const tokens = await tokensOf(job, settings);
    return {
      count: tokens.length,
      max_model_len: info.contextLength,
      tokens: new LazyArray(tokens.length, (at) => tokens[at]),
      token_strs: body.return_token_strs ? new LazyArray(tokens.length, (at) => spell(tokenizer, tokens[at])) : null,
    };
  });
}

function tokensOf(job: Job<z.output<typeof tokenizeFields>>, settings: RequestSettings): Promise<readonly Token[]> {
  const { body, model, signal, service } = job;
  const { prompt, messages, add_special_tokens: bos } = body;
  if (prompt !== undefined && !messages)
    return encodeText(model.tokenizer, prompt, { bos, parseSpecial: true }, signal);
  if (prompt !== undefined || !messages) throw invalidValue('prompt', 'or messages is required, but not both');
  if (bos) throw invalidValue('add_special_tokens', 'cannot be true with messages, since the chat template adds them');
  return turnTokens(job, readChat({ ...body, messages }, service.limits), settings);
}

export async function detokenize(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, detokenizeFields);
  return serveJson(service, request, body, async (job) => {
    checkKnown(job.model, 'tokens', body.tokens);
    return { prompt: await runInSlices(decode(job, body.tokens), job.signal) };
  });
}

/** A token may stand for a long text, so the text has a limit of its own. */
function* decode({ model, service }: Job<NamesModel>, tokens: readonly Token[]): Work<string> {
  const { maxBodyBytes } = service.limits;
  const stream = createTextStream(model.tokenizer);
  let text = '';
  for (let start = 0; start < tokens.length; start += 256) {
    text += tokens
      .slice(start, start + 256)
      .map((token) => stream.push(token))
      .join('');
    if (text.length > maxBodyBytes)
      throw invalidValue('tokens', `spell more than ${maxBodyBytes} characters: send fewer`);
    yield;
  }
  return text + stream.flush();
}
