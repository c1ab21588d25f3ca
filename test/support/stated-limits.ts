import { readFileSync } from 'node:fs';
import type { ErrorCode } from '@tokenstep/core';

const rows = readFileSync(new URL('../../docs/limits.md', import.meta.url), 'utf8')
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim()));

/** The figures and the error code in the row of docs/limits.md whose first cell begins with `label`. */
export function stated(label: string) {
  const [, , limit = '', beyond = ''] = rows.find(([, what = '']) => what.startsWith(label)) ?? [];
  const figures = [...limit.matchAll(/(\d[\d,.e]*)(?: ([KM])iB)?/g)].map(
    ([, digits, unit]) => Number(digits.replaceAll(',', '')) * ({ K: 2 ** 10, M: 2 ** 20 }[unit] ?? 1),
  );
  return { figures, code: /^`(\w+)`/.exec(beyond)?.[1] as ErrorCode };
}
