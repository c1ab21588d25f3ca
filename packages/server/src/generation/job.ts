import { setMaxListeners } from 'node:events';
import type { Model } from '@tokenstep/core';
import type { SamplerOptions } from '@tokenstep/sampler';
import { version } from '../../package.json';
import { clientLeft, type ApiError } from '../api-error';
import type { Configure } from '../configure';
import type { Limits } from '../limits';
import type { Metrics } from '../metrics';
import type { SharedBody } from '../request/fields';
import type { Lease, Roster } from '../roster';

/** What the requests of one handler share. */
export interface Service {
  readonly roster: Roster;
  readonly metrics: Metrics;
  readonly limits: Limits;
  readonly shareCache: boolean;
  readonly sampling: SamplerOptions;
  readonly configure?: Configure;
  readonly report: (error: unknown) => void;
}

/** Replicas with the same one give the same answers. */
export function systemFingerprint({ info }: Model): string {
  return `tokenstep-${version}-${info.fingerprint}`;
}

export const uniqueId = (prefix: string): string => prefix + crypto.randomUUID().replaceAll('-', '');

/** What the body of every request for a model has. */
export type NamesModel = Readonly<Record<string, unknown>> & { readonly model: string };

/** One admitted request, and all that must be given back when it ends. */
export class Job<Body extends NamesModel = SharedBody> {
  readonly startedAt = performance.now();
  private readonly lease: Lease;
  private readonly controller = new AbortController();
  private readonly owned: { dispose(): void }[] = [];
  private readonly leave = (): void => this.abort(clientLeft());

  constructor(
    readonly service: Service,
    readonly request: Request,
    readonly body: Body,
    readonly id: string,
    choices: number,
  ) {
    request.signal.throwIfAborted();
    this.lease = service.roster.admit(body.model, choices);
    request.signal.addEventListener('abort', this.leave);
    // Every choice listens, and Node takes more than ten listeners for a leak.
    setMaxListeners(0, this.signal);
  }

  get model(): Model {
    return this.lease.model;
  }

  get signal(): AbortSignal {
    return this.controller.signal;
  }

  noteRunning(): void {
    this.lease.noteRunning();
  }

  own<Resource extends { dispose(): void }>(resource: Resource): Resource {
    this.owned.push(resource);
    return resource;
  }

  abort(reason: ApiError): void {
    this.controller.abort(reason);
  }

  /** Call it once nothing is computing for the job, and nothing waits to be sent. Only the first call counts. */
  end(): void {
    this.request.signal.removeEventListener('abort', this.leave);
    this.lease.release();
    for (const resource of this.owned.splice(0)) resource.dispose();
  }
}
