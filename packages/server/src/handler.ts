import type { Model } from '@tokenstep/core';
import { checkOptionNames, invalidArgument, type OptionNames } from '@tokenstep/core/authoring';
import { createSampler, type SamplerOptions } from '@tokenstep/sampler';
import { ApiError, clientLeft, toApiError } from './api-error';
import { keyCheck } from './api-key';
import type { Configure } from './configure';
import type { Service } from './generation/job';
import { resolveLimits, type Limits } from './limits';
import { Metrics } from './metrics';
import { checkModel, Roster } from './roster';
import { findRoute } from './routes/table';

/** What a handler serves, and to whom. */
export interface HandlerOptions {
  /** The only models that requests can name. They stay yours to dispose of. */
  models: Readonly<Record<string, Model>>;
  /** Sampling for the requests that do not give their own. Each option here wins over the model's recommendation. */
  sampling?: SamplerOptions;
  /** Sets a request's sampler, drafter, hooks and observers. */
  configure?: Configure;
  /** If given, every route but `/health` needs it, as a bearer token or in `x-api-key`. */
  apiKey?: string;
  /** Lets `/metrics` be read without that key, which a router's scraper cannot send. Default: false. */
  publicMetrics?: boolean;
  /**
   * Lets all clients share one prefix cache, which tells each whether another has sent the same beginning. Default: each
   * credential, in `Authorization` or `x-api-key`, has a part of its own. A `cacheKey` from `configure` wins over both.
   */
  shareCache?: boolean;
  /** What comes before `/v1` in the URLs that the handler is given, such as `'/api'`. Default: nothing. */
  basePath?: string;
  /** Any that are left out keep their defaults. */
  limits?: Partial<Limits>;
  /** Told of what caused a 500, and of a drafter or an observer that failed. Default: `console.error`. */
  onError?: (error: unknown) => void;
}

const OPTIONS: OptionNames<HandlerOptions> = {
  models: true,
  sampling: true,
  configure: true,
  apiKey: true,
  publicMetrics: true,
  shareCache: true,
  basePath: true,
  limits: true,
  onError: true,
};

/** The server's routes, with the means to change what is behind them. */
export interface Handler {
  /** Answers a request. A failure is a response too, so it never rejects. */
  (request: Request): Promise<Response>;
  /**
   * Adds or replaces a model, at once for new requests. Resolves when the requests that began on the model that had this
   * name have ended, after which that one can be disposed of.
   */
  setModel(name: string, model: Model): Promise<void>;
  /** Takes a model away, at once for new requests. Resolves when the requests that began on it have ended. */
  removeModel(name: string): Promise<void>;
  /** From now on, answers `/health` and new generations with 503. Resolves when those under way have ended. */
  drain(): Promise<void>;
}

/** Makes a {@link Handler}. It keeps nothing between requests that an answer depends on. */
export function createHandler(options: HandlerOptions): Handler {
  checkOptionNames('createHandler', options, OPTIONS);
  const { models, sampling = {}, configure, shareCache = false, basePath = '', onError = console.error } = options;
  if (!/^(\/[^/]+)*$/.test(basePath)) throw invalidArgument('basePath', "a path such as '/api'", basePath);
  if (typeof shareCache !== 'boolean') throw invalidArgument('shareCache', 'true or false', shareCache);
  const { publicMetrics = false } = options;
  if (typeof publicMetrics !== 'boolean') throw invalidArgument('publicMetrics', 'true or false', publicMetrics);
  // This refuses a bad option now, and not at each request.
  createSampler(sampling);
  const limits = resolveLimits(options.limits);
  const checkKey = keyCheck(options.apiKey);
  const [roster, metrics] = [new Roster(limits.maxQueue), new Metrics()];
  const service: Service = { roster, metrics, limits, shareCache, sampling, configure, report };

  function report(error: unknown): void {
    try {
      onError(error);
    } catch {
      // There is nobody left to tell, and the client still needs its answer.
    }
  }

  function replace(name: string, model?: Model): Promise<void> {
    metrics.watch(name, model);
    return roster.set(name, model);
  }

  function setModel(name: string, model: Model): Promise<void> {
    checkModel(name, model);
    return replace(name, model);
  }

  function dispatch(request: Request): Response | Promise<Response> {
    const { pathname } = new URL(request.url);
    const route = pathname.startsWith(basePath) ? findRoute(pathname.slice(basePath.length)) : undefined;
    const isPublic = route?.isPublic === true || (publicMetrics && pathname === `${basePath}/metrics`);
    if (!isPublic) checkKey(request);
    if (!route) throw new ApiError(404, 'unknown_url', `There is no route ${pathname}: the API is at ${basePath}/v1.`);
    const { method, answer } = route;
    if (method === (request.method === 'HEAD' ? 'GET' : request.method)) return answer(service, request);
    return new ApiError(405, 'method_not_allowed', `${pathname} takes ${method}.`).toResponse(request, {
      allow: method,
    });
  }

  async function handle(request: Request): Promise<Response> {
    let response: Response;
    try {
      response = await dispatch(request);
    } catch (error) {
      response = (request.signal.aborted ? clientLeft() : toApiError(error, report)).toResponse(request);
    }
    metrics.count(response);
    return response;
  }

  for (const [name, model] of Object.entries(models)) void setModel(name, model);
  return Object.assign(handle, { setModel, removeModel: (name: string) => replace(name), drain: () => roster.drain() });
}
