import type { Service } from '../generation/job';
import { serveTurn } from '../generation/turn';
import { readBody } from '../request/body';
import { chatFields, readChat } from '../request/chat';
import { ChatWriter } from '../response/chat-writer';
import { ChoicesResponder, type Dialect } from '../response/choices-responder';

const dialect: Dialect = { object: 'chat.completion', chunkObject: 'chat.completion.chunk' };

export async function chatCompletions(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, chatFields);
  return serveTurn(service, {
    request,
    body,
    idPrefix: 'chatcmpl-',
    turn: readChat(body, service.limits),
    param: 'messages',
    respond(job, prepared) {
      const writer = (): ChatWriter => new ChatWriter(job.model.tokenizer, prepared.reader(), body.stream);
      return new ChoicesResponder(job, dialect, [writer], prepared.options.seed);
    },
  });
}
