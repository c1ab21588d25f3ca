import { isIPv6 } from 'node:net';
import { promisify } from 'node:util';
import { Server, type handleBidiStreamingCall, type handleUnaryCall, type ServerCredentials } from '@grpc/grpc-js';
import { TokenstepError, type Backend, type LoadOptions } from '@tokenstep/core';
import {
  checkInteger,
  checkNumber,
  checkOptionNames,
  invalidArgument,
  type OptionNames,
} from '@tokenstep/core/authoring';
import { openPlan, resolveModel } from '@tokenstep/models';
import { HealthImplementation } from 'grpc-health-check';
import { deviceOf } from '../local-stage';
import { channelOptions, loadService, readSecret, RELEASE, SERVICE_NAME } from '../protocol';
import type { Description, SessionRequest, SessionResponse } from '../protocol';
import { chooseSecurity, requireSecret } from './security';
import { Session, type StageHost } from './session';

/** Where a stage listens, and for whom. */
export interface StageOptions extends Pick<LoadOptions, 'weightBudget' | 'signal' | 'onProgress'> {
  /** Default: `'127.0.0.1'`. Any address but loopback needs a secret, and either `tls` or `plainText`. */
  host?: string;
  /** Default: 7001. 0 takes any that is free. */
  port?: number;
  /** What drivers must know, of at least 16 characters. Default: the variable `TOKENSTEP_STAGE_SECRET`. */
  secret?: string;
  /** Its certificate and its private key, as PEM. */
  tls?: { cert: string | Uint8Array; key: string | Uint8Array };
  /** Does without TLS on any address, so that the secret and the text can be read on the way. Default: false. */
  plainText?: boolean;
  /** It frees what a driver held once that has been silent for this long. Default: 30,000. */
  driverTimeoutMs?: number;
}

/** A stage that is listening. */
export interface StageServer extends AsyncDisposable {
  /** Its host and port, as `remote` takes them. */
  readonly address: string;
  /** The layers that it holds now, for each driver. `end` is the one after the last. */
  readonly sessions: readonly { readonly first: number; readonly end: number }[];
  /** Stops at once, and frees everything. To its drivers it is then lost. */
  close(): Promise<void>;
}

const STAGE_OPTIONS: OptionNames<StageOptions> = {
  host: true,
  port: true,
  secret: true,
  tls: true,
  plainText: true,
  driverTimeoutMs: true,
  weightBudget: true,
  signal: true,
  onProgress: true,
};

/** Room for the longest text of an encoder, or for the adapter of one matrix. */
const MOST_REQUEST_BYTES = 512 << 20;

/**
 * Serves layers of one model over gRPC. It fetches and checks the model before it listens, and loads weights when a
 * driver says which layers it wants.
 */
export async function serveStage(backend: Backend, source: string, options: StageOptions = {}): Promise<StageServer> {
  checkOptionNames('serveStage', options, STAGE_OPTIONS);
  const { host = '127.0.0.1', port = 7001, driverTimeoutMs = 30_000, weightBudget, signal, onProgress } = options;
  checkInteger('port', port, 0, 65_535);
  checkInteger('driverTimeoutMs', driverTimeoutMs, 1, 0x7fff_ffff);
  if (weightBudget !== undefined && weightBudget !== Infinity) checkNumber('weightBudget', weightBudget, 1);
  if (!isIPv6(host) && !/^[\w.-]+$/.test(host)) throw invalidArgument('host', 'a name or an IP address', host);
  const device = deviceOf('backend', backend);
  const secret = readSecret(options.secret);
  const security = chooseSecurity(host, secret, options);
  const path = await resolveModel(source, { signal, onProgress, check: true });
  await openPlan(path);

  const sessions = new Set<Session>();
  const server = new Server({
    ...channelOptions(driverTimeoutMs),
    'grpc.max_receive_message_length': MOST_REQUEST_BYTES,
    interceptors: [requireSecret(secret)],
  });
  server.addService(loadService(), handlers({ device, path, weightBudget, sessions }));
  new HealthImplementation({ '': 'SERVING', [SERVICE_NAME]: 'SERVING' }).addToServer(server);
  const hostPart = isIPv6(host) ? `[${host}]` : host;
  const boundPort = await bind(server, `${hostPart}:${port}`, security);

  async function close(): Promise<void> {
    server.forceShutdown();
    await Promise.all([...sessions].map((session) => session.close()));
  }
  return {
    address: `${hostPart}:${boundPort}`,
    get sessions() {
      return [...sessions].flatMap(({ layers }) => layers ?? []);
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}

function handlers(host: StageHost): {
  Describe: handleUnaryCall<object, Description>;
  Session: handleBidiStreamingCall<SessionRequest, SessionResponse>;
} {
  const { readMemory, deviceRoom } = host.device;
  const describe = async (): Promise<Description> => ({
    ...(await readMemory()),
    release: RELEASE,
    isGpu: deviceRoom !== undefined,
  });
  return {
    Describe(_, respond) {
      describe().then((description) => respond(null, description), respond);
    },
    Session(stream) {
      new Session(host, stream);
    },
  };
}

async function bind(server: Server, address: string, security: ServerCredentials): Promise<number> {
  try {
    return await promisify(server.bindAsync.bind(server))(`dns:${address}`, security);
  } catch (cause) {
    server.forceShutdown();
    const problem = `Cannot listen on ${address} (${(cause as Error).message})`;
    throw new TokenstepError('BACKEND_UNAVAILABLE', `${problem}: choose another host or port.`, { cause });
  }
}
