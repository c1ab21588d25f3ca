// What more stages and longer links would give, calculated from what two stages on loopback cost.
import { formatTable } from '../statistics';

const STAGES = [2, 4, 8, 16];
const ROUND_TRIPS_MS = [0.1, 1, 10, 50];
const PROMPT = 4096;
/** What HTTP/2 lets a driver send to a stage in one round trip. */
const WINDOW_BYTES = 65_535;

export interface Costs {
  /** Of one process. */
  readonly tokenMs: number;
  /** What each stage adds to a token. */
  readonly hopMs: number;
  /** Of one row of a prefill, through all the layers, in slices. */
  readonly rowMs: number;
  readonly rowBytes: number;
}

/** Each cell has the tokens a second of one stream, and then of a prefill. */
export function expectedTable({ tokenMs, hopMs, rowMs, rowBytes }: Costs): string {
  function cell(stages: number, roundTripMs: number): string {
    const decode = 1000 / (tokenMs + stages * (hopMs + roundTripMs));
    // As the driver does: a batch has 256 rows for the first stage and 512 for each other, in slices of 64.
    const batchRows = Math.min(PROMPT, 256 * (2 * stages - 1));
    const [computeMs, sendMs] = [(64 * rowMs) / stages, ((64 * rowBytes) / WINDOW_BYTES) * roundTripMs];
    const firstSliceMs = stages * (computeMs + hopMs + roundTripMs) + (stages - 1) * sendMs;
    const prefill = (1000 * batchRows) / (firstSliceMs + (batchRows / 64 - 1) * Math.max(computeMs, sendMs));
    return `${decode.toFixed(1)} and ${prefill.toFixed(0)}`;
  }
  return formatTable(
    ['Stages', ...ROUND_TRIPS_MS.map((ms) => `${ms} ms`)],
    STAGES.map((stages) => [String(stages), ...ROUND_TRIPS_MS.map((ms) => cell(stages, ms))]),
  );
}
