import type { BatchReport, Phase, StepOptions } from '@tokenstep/core';
import type { Call, PhaseTimer } from './phase-timer';

type OnBatch = StepOptions['onBatch'];

const WAIT: Call = { phase: 'queue', tokens: 0 };

/** Records the steps of a generation's sequences, from what the scheduler tells of their batches. */
export class StepWatcher {
  latest = { startMs: 0, waitMs: 0, computeMs: 0, batchRows: 0 };
  private hasLogits = false;

  constructor(private readonly timer: PhaseTimer) {}

  /** The phase of a step's batches that give outputs. */
  phaseOf(rows: number, { logits, reductions }: StepOptions): Phase {
    if (rows === 1) return this.hasLogits ? 'decode' : 'prefillLogits';
    return logits === 'all' || reductions?.rows === 'all' ? 'verify' : 'prefillLogits';
  }

  /** @param end - The position after the step's last row. */
  async record<T>(
    phase: Phase,
    end: number,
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
      const wasWaiting = !last || (last.succeeded && last.position + last.rows < end);
      if (wasWaiting) timer.add(WAIT, false, timer.now());
      throw error;
    }
  }
}
