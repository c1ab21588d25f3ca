// One driver's use of a stage, from its Open until its stream ends.
import { status, type ServerDuplexStream } from '@grpc/grpc-js';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import { checkInteger } from '@tokenstep/core/authoring';
import { openPlan, PlanCutter, type LayerRange } from '@tokenstep/models';
import { loadProgram, type NativeBackend, type PlanInFiles } from '@tokenstep/native';
import { LocalStage } from '../local-stage';
import { bytesOf, checkRelease, RELEASE, type Open, type SessionRequest, type SessionResponse } from '../protocol';
import { planHash } from '../stage';
import { readBatch, readChanges, readFree, readNumber } from './read-requests';

/** With this many requests unanswered, or their responses unread, no more are read. */
const MOST_PENDING = 256;

/** What the sessions of a stage share. */
export interface StageHost {
  readonly device: NativeBackend;
  /** The model, which no request can change. */
  readonly path: string;
  readonly weightBudget?: number;
  readonly sessions: Set<Session>;
}

type Answer = Omit<SessionResponse, 'id'>;

export class Session {
  /** Set once it holds its weights. */
  layers?: LayerRange;
  private name?: string;
  private stage?: LocalStage;
  private opening?: Promise<unknown>;
  private closing?: Promise<void>;
  private readonly ending = new AbortController();
  private pending = 0;

  constructor(
    private readonly host: StageHost,
    private readonly stream: ServerDuplexStream<SessionRequest, SessionResponse>,
  ) {
    host.sessions.add(this);
    stream.on('data', (request: SessionRequest) => void this.answer(request));
    for (const event of ['end', 'cancelled', 'error']) stream.on(event, () => void this.close());
  }

  /** Resolves once all that it held is free. */
  close(): Promise<void> {
    this.closing ??= Promise.resolve().then(async () => {
      this.ending.abort();
      this.stream.end();
      await this.opening?.catch(() => undefined);
      await this.stage?.dispose().catch(() => undefined);
      this.host.sessions.delete(this);
    });
    return this.closing;
  }

  private async answer(request: SessionRequest): Promise<void> {
    const { stream } = this;
    if (this.closing) return;
    if (++this.pending === MOST_PENDING) stream.pause();
    const done = (): void => {
      if (this.pending-- === MOST_PENDING) stream.resume();
    };
    const answer = await this.carryOut(request).catch((error: unknown): Answer => {
      const { code, message } =
        error instanceof TokenstepError ? error : { code: 'BACKEND_FAILED', message: String(error) };
      return { failure: { code, message } };
    });
    if (this.ending.signal.aborted) return;
    if (!request.free) return void stream.write({ ...answer, id: request.id }, done);
    done();
    // Nobody waits for an answer to this, and the driver's books would no longer be true.
    if (answer.failure) stream.emit('error', { code: status.INVALID_ARGUMENT, details: answer.failure.message });
  }

  /** It reaches the stage before its first `await`, so requests take effect in their order. */
  private async carryOut({ open, run, free, addToVariant, freeVariant }: SessionRequest): Promise<Answer> {
    const { stage } = this;
    if (open && !this.opening) return (this.opening = this.open(open));
    if (!stage || open)
      throw new TokenstepError('INVALID_ARGUMENT', 'A session begins with one Open: send that, and wait.');
    if (run) {
      const { carried, hidden, work, busyMs } = await stage.run(readBatch(run, stage));
      return { ran: { carried: carried.map(bytesOf), hidden: hidden.map(bytesOf), work: [...work], busyMs } };
    }
    if (free) stage.free(...readFree(free, stage.plan));
    else if (addToVariant)
      await stage.addToVariant(readNumber('variant', addToVariant.variant), readChanges(addToVariant, stage.plan));
    else if (freeVariant) await stage.freeVariant(readNumber('variant', freeVariant.variant));
    else throw new TokenstepError('INVALID_ARGUMENT', 'The request is of no kind that this stage knows: send another.');
    return {};
  }

  private async open(open: Open): Promise<Answer> {
    const { device, path, weightBudget, sessions } = this.host;
    checkRelease(open.release, RELEASE, 'The driver');
    const earlier = [...sessions].filter(({ name }) => name === open.name);
    this.name = open.name;
    await Promise.all(earlier.map((session) => session.close()));

    const files = await this.openLayers(open);
    const loaded = await loadProgram(device, files, path, { weightBudget, signal: this.ending.signal });
    this.stage = new LocalStage(files.plan, loaded);
    this.layers = { first: open.firstLayer, end: open.endLayer };
    const { checksums, pageBytes, stateBytes } = this.stage.loaded;
    return { opened: { checksums: checksums.map(String), pageBytes, stateBytes } };
  }

  /** The plan comes from the stage's own files. The driver's hash only shows whether the two agree. */
  private async openLayers({
    firstLayer,
    endLayer,
    taps,
    contextLength,
    quantize,
    planHash: expected,
  }: Open): Promise<PlanInFiles> {
    const mismatch = (): TokenstepError =>
      new TokenstepError('MODEL_MISMATCH', "It has another model than the driver's: start it with the same one.");
    const opened = await openPlan(this.host.path, { contextLength, quantize: quantize as LoadOptions['quantize'] });
    const cutter = new PlanCutter(opened.plan, opened.contextLength, taps);
    const { layers } = cutter;
    if (endLayer > layers) throw mismatch();
    checkInteger('first_layer', firstLayer, 0, endLayer - 1);
    const { plan } = cutter.stage({ first: firstLayer, end: endLayer });
    if (planHash(plan) !== expected) throw mismatch();
    return { ...opened, plan };
  }
}
