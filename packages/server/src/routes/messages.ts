import { serveJson } from '../generation/admit';
import type { Service } from '../generation/job';
import { serveTurn, turnTokens } from '../generation/turn';
import { readBody } from '../request/body';
import { messagesFields, readMessages } from '../request/messages';
import { MessagesResponder } from '../response/messages-responder';

export async function messages(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, messagesFields);
  return serveTurn(service, {
    request,
    body: { ...body, n: 1, stop: body.stop_sequences },
    idPrefix: 'msg_',
    turn: readMessages(body, service.limits),
    param: 'messages',
    respond: (job, prepared) => new MessagesResponder(job, body, prepared.reader(), prepared.options.prompt.length),
  });
}

export async function countTokens(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, messagesFields);
  const turn = readMessages(body, service.limits);
  return serveJson(service, request, body, async (job, settings) => ({
    input_tokens: (await turnTokens(job, turn, settings)).length,
  }));
}
