import type { BatchReport, Phase, Sequence, StepOptions } from '@tokenstep/core';
import type { Call, PhaseTimer } from './phase-timer';

type OnBatch = StepOptions['onBatch'];

const WAIT: Call = { phase: 'queue', tokens: 0 };

/** Records the steps of a generation's sequences, from what the scheduler tells of their batches. */
export class StepWatcher {
  latest = { startMs: 0, waitMs: 0, computeMs: 0, batchRows: 0 };
  private hasLogits = false;

  constructor(private readonly timer: PhaseTimer) {}

  /** A proxy, so that whatever else a backend's sequences can do stays within reach. */
  watch(sequence: Sequence): Sequence {
    const { stepGreedy } = sequence;
    const watched: Partial<Sequence> = {
      step: (tokens, options = {}) =>
        this.record(sequence, this.phaseOf(tokens, options), tokens, options.onBatch, (onBatch) =>
          sequence.step(tokens, { ...options, onBatch }),
        ),
      stepGreedy:
        stepGreedy &&
        ((token, count, options = {}) =>
          this.record(sequence, 'decode', { length: count }, options.onBatch, (onBatch) =>
            stepGreedy.call(sequence, token, count, { ...options, onBatch }),
          )),
      fork: (options) => this.watch(sequence.fork(options)),
    };
    return new Proxy(sequence, {
      get(_, key: keyof Sequence): unknown {
        const value: unknown = Object.hasOwn(watched, key) ? Reflect.get(watched, key) : Reflect.get(sequence, key);
        return typeof value === 'function' ? value.bind(sequence) : value;
      },
    });
  }

  /** The phase of a step's batches that give outputs. */
  private phaseOf(tokens: ArrayLike<unknown> | undefined, { logits, reductions }: StepOptions): Phase {
    if (tokens?.length === 1) return this.hasLogits ? 'decode' : 'prefillLogits';
    return logits === 'all' || reductions?.rows === 'all' ? 'verify' : 'prefillLogits';
  }

  private async record<T>(
    sequence: Sequence,
    phase: Phase,
    rows: { readonly length: number },
    callersOnBatch: OnBatch,
    step: (onBatch: OnBatch) => Promise<T>,
  ): Promise<T> {
    const { timer } = this;
    const latest = (this.latest = { startMs: timer.catchUp(), waitMs: 0, computeMs: 0, batchRows: 0 });
    let last: BatchReport | undefined;
    try {
      return await step((report) => {
        const { succeeded, outputRows, holdMs } = (last = report);
        const endMs = timer.now();
        const call: Call = { phase: outputRows > 0 ? phase : 'prefillState', tokens: report.rows };
        latest.waitMs += timer.add(WAIT, true, endMs - holdMs);
        latest.computeMs += timer.add(call, succeeded, endMs);
        latest.batchRows = report.batchRows;
        this.hasLogits ||= succeeded && outputRows > 0;
        callersOnBatch?.(report);
      });
    } catch (error) {
      // Unless its last batch failed or finished it, the step was waiting for another.
      const wasWaiting = !last || (last.succeeded && last.position + last.rows < sequence.tokens.length + rows.length);
      if (wasWaiting) timer.add(WAIT, false, timer.now());
      throw error;
    }
  }
}
