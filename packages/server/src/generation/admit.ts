import { checkOptionNames } from '@tokenstep/core/authoring';
import type { SamplerOptions } from '@tokenstep/sampler';
import { SETTINGS, type RequestSettings } from '../configure';
import { sendJson } from '../response/send';
import { Job, uniqueId, type NamesModel, type Service } from './job';

/** Asks the owner's `configure` for a request's settings, and then answers, unless `configure` refused the request. */
export async function configured(
  job: Job<NamesModel>,
  sampling: SamplerOptions,
  answer: (settings: RequestSettings) => Promise<Response>,
): Promise<Response> {
  const { service, request, body, id, model } = job;
  const settings = (await service.configure?.({ request, body, id, modelName: body.model, model, sampling })) ?? {};
  if (isResponse(settings)) {
    job.end();
    return settings;
  }
  checkOptionNames('configure', settings, SETTINGS);
  return answer(settings);
}

/** The way of a request that uses a model but generates nothing. It takes one place in the queue. */
export async function serveJson<Body extends NamesModel>(
  service: Service,
  request: Request,
  body: Body,
  compute: (job: Job<Body>, settings: RequestSettings) => Promise<object>,
): Promise<Response> {
  const job = new Job(service, request, body, uniqueId('req_'), 1);
  try {
    return await configured(job, {}, async (settings) => sendJson(job, await compute(job, settings)));
  } catch (error) {
    job.end();
    throw error;
  }
}

/** Not `instanceof`: some frameworks replace the global class, and a refusal must never be taken for settings. */
function isResponse(value: RequestSettings | Response): value is Response {
  return 'status' in value && 'headers' in value;
}
