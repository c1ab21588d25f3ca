import type { Service } from '../generation/job';
import { serveTurn } from '../generation/turn';
import { readBody } from '../request/body';
import { readResponses, responsesFields } from '../request/responses';
import { ResponsesResponder } from '../response/responses-responder';

export async function responses(service: Service, request: Request): Promise<Response> {
  const body = await readBody(service, request, responsesFields);
  return serveTurn(service, {
    request,
    body: { ...body, n: 1 },
    idPrefix: 'resp_',
    turn: readResponses(body, service.limits),
    param: 'input',
    respond: (job, prepared) => new ResponsesResponder(job, body, prepared.reader()),
  });
}
