// One connection to a stage, with at most one session. Once it is broken, it stays so.
import { Client, credentials, Metadata, status, type ClientDuplexStream, type ServiceError } from '@grpc/grpc-js';
import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import { channelOptions, checkRelease, loadService, RELEASE, SECRET_KEY } from '../protocol';
import type { Description, SessionRequest, SessionResponse } from '../protocol';
import type { RemoteAddress } from './remote';

/** A stage answers pings while it computes, so one that has not for this long is paused or gone. */
const MOST_SILENCE_MS = 10_000;

/** The codes that mean the same to the driver's caller. Any other failure is the stage's own. */
const PASSED_ON: readonly string[] = [
  'OUT_OF_MEMORY',
  'MODEL_MISMATCH',
  'BACKEND_MISMATCH',
  'UNSUPPORTED_MODEL',
  'INVALID_MODEL',
];

interface Waiter {
  resolve(response: SessionResponse): void;
  reject(error: TokenstepError): void;
}

export class Connection {
  /** Told when it breaks, before any call rejects. `since` is when the stage was last known to work. */
  onBreak?: (error: TokenstepError, since: number) => void;
  private readonly service = loadService();
  private readonly client: Client;
  private readonly metadata = new Metadata();
  private readonly waiters = new Map<number, Waiter>();
  private stream?: ClientDuplexStream<SessionRequest, SessionResponse>;
  private failure?: TokenstepError;
  private nextId = 1;
  private watchdog?: ReturnType<typeof setTimeout>;

  /** @param deadlineMs - The longest that a request may take, unless it loads the weights. */
  constructor(
    private readonly remote: RemoteAddress,
    private readonly deadlineMs: number,
  ) {
    const { secret, ca, plainText } = remote.settings();
    if (secret !== undefined) this.metadata.set(SECRET_KEY, Buffer.from(secret));
    const security = plainText
      ? credentials.createInsecure()
      : credentials.createSsl(ca === undefined ? null : Buffer.from(ca));
    this.client = new Client(`dns:${remote.address}`, security, {
      ...channelOptions(Math.min(MOST_SILENCE_MS, deadlineMs / 2)),
      'grpc.max_receive_message_length': -1,
      // With HTTP/2's own 64 KiB, every few rows would wait for a round trip. The library's server has no such option.
      'grpc-node.flow_control_window': 16 << 20,
      // Rows go to the address that was given, whatever proxy the environment names and whatever DNS says of services.
      'grpc.enable_http_proxy': 0,
      'grpc.service_config_disable_resolution': 1,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_retries': 0,
    });
  }

  async describe(): Promise<Description> {
    if (this.failure) throw this.failure;
    const { path, requestSerialize, responseDeserialize } = this.service.Describe;
    const options = { deadline: Date.now() + MOST_SILENCE_MS };
    const description = await new Promise<Description>((resolve, reject) => {
      this.client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        {},
        this.metadata,
        options,
        (error, given) => (error ? reject(this.typed(error)) : resolve(given as Description)),
      );
    });
    checkRelease(description.release, RELEASE, `The stage at ${this.remote.address}`);
    return description;
  }

  call(request: Omit<SessionRequest, 'id'>): Promise<SessionResponse> {
    if (this.failure) return Promise.reject(this.failure);
    const id = (this.nextId = (this.nextId + 1) >>> 0);
    if (!request.open && this.waiters.size === 0) this.watch();
    return new Promise((resolve, reject) => {
      this.waiters.set(id, { resolve, reject });
      this.session().write({ ...request, id });
    });
  }

  /** For a request that gets no response. */
  send(request: Omit<SessionRequest, 'id'>): void {
    if (!this.failure) this.session().write({ ...request, id: 0 });
  }

  close(): void {
    this.onBreak = undefined;
    this.break(this.unavailable('the connection was closed'));
  }

  private session(): ClientDuplexStream<SessionRequest, SessionResponse> {
    const { path, requestSerialize, responseDeserialize } = this.service.Session;
    this.stream ??= this.client
      .makeBidiStreamRequest(path, requestSerialize, responseDeserialize, this.metadata)
      .on('data', (response: SessionResponse) => this.receive(response))
      .on('error', (error: ServiceError) => this.break(this.typed(error)))
      .on('end', () => this.break(this.unavailable('it ended the session')));
    return this.stream;
  }

  private receive(response: SessionResponse): void {
    const { id, failure } = response;
    const waiter = this.waiters.get(id);
    if (!waiter) return;
    this.waiters.delete(id);
    clearTimeout(this.watchdog);
    if (this.waiters.size > 0) this.watch();
    if (failure) waiter.reject(this.passedOn(failure));
    else waiter.resolve(response);
  }

  private passedOn(failure: NonNullable<SessionResponse['failure']>): TokenstepError {
    const code = PASSED_ON.includes(failure.code) ? (failure.code as ErrorCode) : 'BACKEND_FAILED';
    return new TokenstepError(code, `The stage at ${this.remote.address} says: ${failure.message.slice(0, 1000)}`);
  }

  /** For a stage that answers pings, but whose device hangs. */
  private watch(): void {
    const since = performance.now();
    const giveUp = (): void => this.break(this.unavailable('a batch took longer than the deadline'), since);
    this.watchdog = setTimeout(giveUp, this.deadlineMs);
  }

  private break(error: TokenstepError, since = performance.now()): void {
    if (this.failure) return;
    this.failure = error;
    clearTimeout(this.watchdog);
    this.onBreak?.(error, since);
    this.stream?.cancel();
    this.client.close();
    for (const waiter of this.waiters.values()) waiter.reject(error);
    this.waiters.clear();
  }

  private typed(cause: ServiceError): TokenstepError {
    if (cause.code !== status.UNAUTHENTICATED) return this.unavailable(cause.details.slice(0, 300), cause);
    const remedy = 'give both the same secret, in TOKENSTEP_STAGE_SECRET';
    return new TokenstepError('ACCESS_DENIED', `The stage at ${this.remote.address} refused this driver: ${remedy}.`);
  }

  private unavailable(reason: string, cause?: unknown): TokenstepError {
    const { address } = this.remote;
    const mode = this.remote.settings().plainText ? 'without TLS' : 'with a certificate that is trusted here';
    const message = `The stage at ${address} does not answer (${reason}): check that "tokenstep stage" runs there, ${mode}.`;
    return new TokenstepError('BACKEND_UNAVAILABLE', message, { cause });
  }
}
