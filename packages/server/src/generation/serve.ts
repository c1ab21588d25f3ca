import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { ApiError, invalidValue, wrongKindOfModel } from '../api-error';
import type { RequestSettings } from '../configure';
import { checkChoices } from '../request/checks';
import type { SharedBody } from '../request/fields';
import { sendEvents, sendJson } from '../response/send';
import { configured } from './admit';
import { streamChoices } from './choices';
import { Job, systemFingerprint, uniqueId, type Service } from './job';
import { sharedOptions, type SharedOptions } from './options';
import { readSampling } from './sampling';
import type { Task } from './task';

/** A request that its route has read. */
interface Order {
  readonly request: Request;
  readonly body: SharedBody;
  readonly idPrefix: string;
  readonly promptCount: number;
  prepare(job: Job, shared: SharedOptions, settings: RequestSettings): Promise<Task>;
}

/** The way of every generating request: it is admitted, configured, prepared by its route, and answered. */
export async function serve(service: Service, order: Order): Promise<Response> {
  const { request, body, idPrefix } = order;
  const choices = body.n * order.promptCount;
  checkChoices(body, choices, service.limits);
  const job = new Job(service, request, body, uniqueId(idPrefix), choices);
  try {
    if (job.model.info.generates === false) throw wrongKindOfModel('generates no text');
    const sampling = await readSampling(job);
    checkResume(job, sampling);
    return await configured(job, sampling, async (settings) => {
      const { sampler = createSampler(sampling) } = settings;
      const task = await order.prepare(job, sharedOptions(job, { ...settings, sampler }), settings);
      if (task.hasGrammar && body.ignore_eos)
        throw invalidValue('ignore_eos', 'cannot go on past the end of a grammar');
      const chunks = streamChoices(job, task);
      return body.stream ? sendEvents(job, task.responder, chunks) : sendJson(job, await task.responder.whole(chunks));
    });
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
