import type { Phase } from '@tokenstep/core';
import type { PhaseSlice } from '../observer';
import type { PhaseTotals } from '../profile';

export interface Call {
  readonly phase: Phase;
  /** Undefined if only its result tells. */
  readonly tokens?: number;
}

type Totals = { -readonly [Key in keyof PhaseTotals]: PhaseTotals[Key] };

/** Shares a generation's time out among phases. A cursor that only moves forward gives each moment away once. */
export class PhaseTimer {
  readonly phases: Partial<Record<Phase, Totals>> = {};
  otherMs = 0;
  /** The last of them has the time. */
  private readonly open: Call[] = [];
  private cursor = 0;
  private isClosed = false;

  /** @param now - The time since the generation began. */
  constructor(
    readonly now: () => number,
    private readonly onSlice?: (slice: PhaseSlice) => void,
  ) {}

  begin(call: Call): Call {
    this.catchUp();
    if (!this.isClosed) this.open.push(call);
    return call;
  }

  end(call: Call, isCompleted: boolean, tokens = call.tokens): void {
    const index = this.open.lastIndexOf(call);
    if (index < 0) return;
    this.catchUp();
    if (index === this.open.length - 1) this.open.pop();
    else this.open.splice(index, 1);
    this.count(call.phase, isCompleted, tokens);
  }

  /** Records a call that is known only afterwards, and that took all the time up to `endMs`. Gives that time. */
  add({ phase, tokens }: Call, isCompleted: boolean, endMs: number): number {
    if (this.isClosed) return 0;
    this.count(phase, isCompleted, tokens);
    return this.give(phase, endMs);
  }

  /** Gives the time up to now to the innermost open call. Returns the time. */
  catchUp(): number {
    if (!this.isClosed) this.give(this.open.at(-1)?.phase, this.now());
    return this.cursor;
  }

  /** Ends the calls that are still open, as failed. Returns the total time. */
  close(): number {
    const totalMs = this.catchUp();
    for (const { phase, tokens } of this.open.splice(0)) this.count(phase, false, tokens);
    this.isClosed = true;
    return totalMs;
  }

  private give(phase: Phase | undefined, endMs: number): number {
    const startMs = this.cursor;
    if (endMs <= startMs) return 0;
    this.cursor = endMs;
    if (phase) {
      this.totals(phase).ms += endMs - startMs;
      this.onSlice?.({ phase, startMs, endMs });
    } else {
      this.otherMs += endMs - startMs;
    }
    return endMs - startMs;
  }

  private count(phase: Phase, isCompleted: boolean, tokens?: number): void {
    const totals = this.totals(phase);
    totals.callsAttempted++;
    totals.tokensAttempted += tokens ?? 0;
    if (isCompleted) {
      totals.callsCompleted++;
      totals.tokensCompleted += tokens ?? 0;
    } else if (tokens !== 0) {
      totals.isProgressUnknown = true;
    }
  }

  private totals(phase: Phase): Totals {
    return (this.phases[phase] ??= {
      ms: 0,
      callsAttempted: 0,
      callsCompleted: 0,
      tokensAttempted: 0,
      tokensCompleted: 0,
      isProgressUnknown: false,
    });
  }
}
