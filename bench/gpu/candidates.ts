// How each candidate kernel did when the model was tuned.
import { readFileSync } from 'node:fs';
import { formatTable } from '../statistics';

/** @param path - What a load wrote for `TOKENSTEP_CUDA_TIMINGS`: lines of operation, rows, method, milliseconds and any fault. */
export function candidateTable(path: string): string {
  const lines = readFileSync(path, 'utf8').split('\n').filter(Boolean);
  const timings = lines.map((line) => {
    const [matmul, rows, method, ms, fault] = line.split('\t');
    if (fault) throw new Error(`A candidate kernel gave other bits: ${line}`);
    return { matmul, rows, method, ms: Number(ms) };
  });
  const distinct = (field: 'rows' | 'method'): string[] => [...new Set(timings.map((timing) => timing[field]))];

  function cell(method: string, rows: string): string {
    const rivals = timings.filter((timing) => timing.rows === rows);
    const slowdowns = rivals
      .filter((timing) => timing.method === method)
      .map(({ matmul, ms }) => ms / Math.min(...rivals.flatMap((rival) => (rival.matmul === matmul ? rival.ms : []))));
    const wins = slowdowns.filter((slowdown) => slowdown === 1).length;
    if (wins > 0) return `Won ${wins}`;
    return slowdowns.length > 0 ? `+${(100 * (Math.min(...slowdowns) - 1)).toFixed(0)}%` : '';
  }

  return formatTable(
    ['Races won, or the closest loss', ...distinct('rows').map((rows) => `${rows} rows`)],
    distinct('method').map((method) => [method, ...distinct('rows').map((rows) => cell(method, rows))]),
  );
}
