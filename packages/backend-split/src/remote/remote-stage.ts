import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { TokenstepError, type LoadOptions } from '@tokenstep/core';
import type { LayerRange, Plan } from '@tokenstep/models';
import {
  bytesOf,
  floatsOf,
  RELEASE,
  type AddToVariant,
  type Description,
  type Open,
  type WireChunk,
} from '../protocol';
import {
  planHash,
  type LoadedStage,
  type Stage,
  type StageBatch,
  type StageChanges,
  type StageChunk,
  type StageResult,
} from '../stage';
import { Connection } from './connection';
import type { RemoteAddress } from './remote';

/** A load waits this long for a stage that was started at about the same time. */
const MOST_START_MS = 10_000;
/** Between attempts to connect. One that was refused may have cost the stage a load, so it is repeated less often. */
const RETRY_MS = { unreachable: 200, refused: 10_000 };

/** What a stage is to run. */
export interface Assignment extends LayerRange, Pick<LoadOptions, 'contextLength' | 'quantize'> {
  readonly taps: readonly number[];
  readonly plan: Plan;
  /** Those that its weights must have. The stage loads while the driver reads them from its own files. */
  readonly checksums: Promise<readonly bigint[]>;
}

/** A stage in another process. When it is lost, this connects again and again, and then finds it with an empty cache. */
export class RemoteStage implements Stage {
  loaded: LoadedStage = { checksums: [], pageBytes: [], stateBytes: 0 };
  /** How often it has been lost. */
  losses = 0;
  private connection?: Connection;
  private outage?: { readonly since: number; error: TokenstepError };
  private assignment?: Assignment;
  private readonly name = randomUUID();
  /** All the changes of the variants that are in use, to be sent again after a loss. */
  private readonly changes = new Set<AddToVariant>();
  private readonly disposal = new AbortController();

  constructor(
    private readonly remote: RemoteAddress,
    private readonly deadlineMs: number,
  ) {}

  /** Whether it is lost, and there is still time for it to come back. */
  get isRecovering(): boolean {
    return this.outage !== undefined && performance.now() < this.outage.since + this.deadlineMs;
  }

  /** The first call. */
  async connect(signal?: AbortSignal): Promise<Description> {
    const giveUpAt = performance.now() + Math.min(MOST_START_MS, this.deadlineMs);
    for (;;) {
      signal?.throwIfAborted();
      try {
        return await this.reconnect().describe();
      } catch (error) {
        if (!isUnreachable(error) || performance.now() > giveUpAt) throw error;
      }
      await setTimeout(RETRY_MS.unreachable);
    }
  }

  async describe(): Promise<Description> {
    return this.working().describe();
  }

  /** Has the stage load its layers. */
  async assign(assignment: Assignment): Promise<void> {
    this.assignment = assignment;
    await this.open(this.working(), assignment);
  }

  async run({ chunks, timesOperations }: StageBatch): Promise<StageResult> {
    const { ran } = await this.working().call({ run: { chunks: chunks.map(toWire), timesOperations } });
    const { buffers, entries } = (this.assignment as Assignment).plan;
    const hiddenRows = chunks.flatMap(({ hidden }) => hidden.map(({ rows }) => rows));
    if (ran?.carried.length !== chunks.length || ran.hidden.length !== hiddenRows.length) throw this.misunderstood();
    return {
      carried: ran.carried.map((bytes, at) =>
        floatsOf("a stage's rows", bytes, chunks[at].outputRows * buffers[entries.main.output]),
      ),
      hidden: ran.hidden.map((bytes, at) =>
        floatsOf("a stage's hidden states", bytes, hiddenRows[at] * buffers.hidden),
      ),
      work: Float64Array.from(ran.work),
      busyMs: ran.busyMs,
    };
  }

  free(group: number | undefined, numbers: Int32Array): void {
    if (!this.outage) this.connection?.send({ free: { group, numbers: [...numbers] } });
  }

  async addToVariant(variant: number, { lowRanks, steerings }: StageChanges): Promise<void> {
    const addToVariant: AddToVariant = {
      variant,
      lowRanks: lowRanks.map(({ weight, rank, scale, down, up }) => ({
        weight,
        rank,
        scale,
        down: bytesOf(down),
        up: bytesOf(up),
      })),
      steerings: steerings.map(({ layer, vector }) => ({ layer, vector: bytesOf(vector) })),
    };
    this.changes.add(addToVariant);
    await this.callUnlessLost({ addToVariant });
  }

  async freeVariant(variant: number): Promise<void> {
    for (const change of this.changes) if (change.variant === variant) this.changes.delete(change);
    await this.callUnlessLost({ freeVariant: { variant } });
  }

  dispose(): Promise<void> {
    this.disposal.abort();
    this.connection?.close();
    return Promise.resolve();
  }

  private working(): Connection {
    if (this.outage) throw this.outage.error;
    return this.connection as Connection;
  }

  private reconnect(): Connection {
    this.disposal.signal.throwIfAborted();
    this.connection?.close();
    return (this.connection = new Connection(this.remote, this.deadlineMs));
  }

  /** A stage that comes back is sent the variants as they then are. */
  private async callUnlessLost(request: Parameters<Connection['call']>[0]): Promise<void> {
    const { losses } = this;
    if (this.outage) return;
    await this.connection?.call(request).catch((error: unknown) => {
      if (this.losses === losses) throw error;
    });
  }

  private async open(connection: Connection, assignment: Assignment): Promise<void> {
    const { first, end, taps, contextLength, quantize, plan } = assignment;
    const open: Open = {
      release: RELEASE,
      name: this.name,
      firstLayer: first,
      endLayer: end,
      taps,
      contextLength,
      quantize,
      planHash: planHash(plan),
    };
    let broken: TokenstepError | undefined;
    connection.onBreak = (error): void => void (broken = error);
    const [{ opened }, checksums] = await Promise.all([connection.call({ open }), assignment.checksums]);
    if (!opened) throw this.misunderstood();
    const other = plan.weights.find((_, index) => opened.checksums[index] !== String(checksums[index]));
    if (other) {
      const problem = `The stage at ${this.remote.address} has other weights, in ${other.name}`;
      throw new TokenstepError('MODEL_MISMATCH', `${problem}: start it with the model that is loaded here.`);
    }
    // This also meets the changes that are added meanwhile.
    for (const addToVariant of this.changes) await connection.call({ addToVariant });
    if (broken) throw broken;

    this.loaded = { checksums, pageBytes: opened.pageBytes, stateBytes: opened.stateBytes };
    this.outage = undefined;
    connection.onBreak = (error, since): void => {
      this.losses++;
      this.outage = { since, error };
      void this.recover(this.outage, assignment).catch(() => undefined);
    };
  }

  /** Goes on past the deadline, so that later steps work again. It rejects only once the model is disposed of. */
  private async recover(outage: { error: TokenstepError }, assignment: Assignment): Promise<void> {
    while (this.outage === outage) {
      const wait = isUnreachable(outage.error) ? RETRY_MS.unreachable : RETRY_MS.refused;
      await setTimeout(wait, undefined, { ref: false, signal: this.disposal.signal });
      try {
        const connection = this.reconnect();
        await connection.describe();
        await this.open(connection, assignment);
      } catch (error) {
        this.connection?.close();
        if (error instanceof TokenstepError) outage.error = error;
      }
    }
  }

  private misunderstood(): TokenstepError {
    const problem = `The stage at ${this.remote.address} gave an answer that does not fit the request`;
    return new TokenstepError('BACKEND_FAILED', `${problem}: check that it is a tokenstep stage.`);
  }
}

function isUnreachable(error: unknown): boolean {
  return error instanceof TokenstepError && error.code === 'BACKEND_UNAVAILABLE';
}

function toWire({ tokens, earlierTokens, pages = [], carried, ...rest }: StageChunk): WireChunk {
  return {
    ...rest,
    tokens: [...tokens],
    earlierTokens: [...(earlierTokens ?? [])],
    pages: pages.map(({ firstPage = 0, pages: numbers, copyFrom }) => ({ firstPage, pages: [...numbers], copyFrom })),
    carried: bytesOf(carried),
  };
}
