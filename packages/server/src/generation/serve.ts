import { checkOptionNames } from '@tokenstep/core/authoring';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { ApiError, invalidValue } from '../api-error';
import { SETTINGS, type RequestSettings } from '../configure';
import { checkChoices } from '../request/checks';
import type { SharedBody } from '../request/fields';
import { Answer } from '../response/answer';
import { sendEvents, sendJson } from '../response/send';
import { streamChoices } from './choices';
import { Job, systemFingerprint, uniqueId, type Service } from './job';
import { sharedOptions, type SharedOptions } from './options';
import { readSampling } from './sampling';
import type { Dialect, Task } from './task';

/** A request that its route has read. */
interface Order {
  readonly request: Request;
  readonly body: SharedBody;
  readonly dialect: Dialect;
  readonly promptCount: number;
  prepare(job: Job, shared: SharedOptions, settings: RequestSettings): Promise<Task>;
}

/** The way of every generating request: it is admitted, configured, prepared by its route, and answered. */
export async function serve(service: Service, order: Order): Promise<Response> {
  const { request, body, dialect } = order;
  const choices = body.n * order.promptCount;
  checkChoices(body, choices, service.limits);
  const job = new Job(service, request, body, uniqueId(dialect.idPrefix), choices);
  try {
    const { id, model } = job;
    const sampling = readSampling(body, model);
    checkResume(job, sampling);
    const settings = (await service.configure?.({ request, body, id, modelName: body.model, model, sampling })) ?? {};
    if (isResponse(settings)) {
      job.end();
      return settings;
    }
    checkOptionNames('configure', settings, SETTINGS);
    const { sampler = createSampler(sampling) } = settings;
    const shared = sharedOptions(job, { ...settings, sampler });
    const task = await order.prepare(job, shared, settings);
    if (task.hasGrammar && body.ignore_eos) throw invalidValue('ignore_eos', 'cannot go on past the end of a grammar');
    const answer = new Answer(job, dialect, task, shared.seed);
    const chunks = streamChoices(job, task);
    return await (body.stream ? sendEvents(job, answer.events(chunks)) : sendJson(job, await answer.whole(chunks)));
  } catch (error) {
    job.end();
    throw error;
  }
}

function checkResume({ body: { resume, seed }, model }: Job, { temperature }: SamplerOptions): void {
  if (!resume) return;
  if (seed === undefined && temperature !== 0)
    throw invalidValue(
      'resume',
      "needs the seed of the stream that it continues: send the one in that stream's chunks",
    );
  const own = systemFingerprint(model);
  if ((resume.system_fingerprint ?? own) === own) return;
  const message = `The stream began on other weights or another release than ${own}: start it again.`;
  throw new ApiError(409, 'fingerprint_mismatch', message, 'resume.system_fingerprint');
}

/** Not `instanceof`: some frameworks replace the global class, and a refusal must never be taken for settings. */
function isResponse(value: RequestSettings | Response): value is Response {
  return 'status' in value && 'headers' in value;
}
