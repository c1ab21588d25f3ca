// What the benchmark found, as tables and in the docs.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { drawChart } from './chart';
import { US } from './contender';
import type { Limits } from './limits';
import { formatTable, median, spread } from './statistics';
import { WORKS, type Figures } from './works';

export interface Result {
  readonly work: string;
  readonly file: string;
  readonly machine: string;
  /** As measured just before this file. */
  readonly limits: Limits;
  readonly figures: Figures;
  readonly ceiling?: number;
}

/** Files of random weights need only not be behind. */
const targetOf = ({ work, file }: Result): number => (file.startsWith('random-') ? 1 : WORKS[work].target);

/** How many times better we were than the best other side, in each round. */
function ratios({ work, figures }: Result): number[] {
  const { [US]: mine, ...others } = figures;
  const against = Object.values(others).map((theirs) =>
    mine.map((own, round) => (WORKS[work].unit === 'tokens a second' ? own / theirs[round] : theirs[round] / own)),
  );
  return against.reduce((a, b) => (median(b) < median(a) ? b : a));
}

function byWork(results: readonly Result[]): [string, Result[]][] {
  return Object.keys(WORKS)
    .map((work): [string, Result[]] => [work, results.filter((result) => result.work === work)])
    .filter(([, found]) => found.length > 0);
}

function table(work: string, results: Result[]): string {
  const { title, unit, target } = WORKS[work];
  const sides = [...new Set(results.flatMap(({ figures }) => Object.keys(figures)))];
  const hasCeiling = results.some(({ ceiling }) => ceiling);
  const rows = results.map((result) => {
    const { file, figures, ceiling } = result;
    const digits = unit === 'seconds' ? 2 : Number(median(figures[US]) < 100);
    const cell = (values: number[], places: number): string =>
      values.length > 1 ? spread(values, places) : values[0].toFixed(places);
    const mark = median(ratios(result)) < targetOf(result) ? '**' : '';
    return [
      file,
      String(figures[US].length),
      ...sides.map((side) => (side in figures ? cell(figures[side], digits) : '')),
      mark + cell(ratios(result), 2) + mark,
      ...(hasCeiling ? [ceiling ? `${Math.round((100 * median(figures[US])) / ceiling)}%` : ''] : []),
    ];
  });
  const header = ['File', 'Rounds', ...sides, 'Ratio', ...(hasCeiling ? ['Of the limit'] : [])];
  return `### ${title}\n\nIn ${unit}. The target is ${target}.\n\n${formatTable(header, rows)}`;
}

export function describe(results: readonly Result[]): string {
  const machines = [...new Set(results.map(({ machine }) => machine))].map((machine) => {
    const limits = results.filter((result) => result.machine === machine).map((result) => result.limits);
    const range = (key: keyof Limits, digits: number): string =>
      spread([...new Set(limits.map((limit) => limit[key] / 1e9))], digits);
    return `${machine}: reads ${range('bandwidth', 1)} GB/s, and peaks at ${range('integerPeak', 0)} billion 8-bit products a second.`;
  });
  return [...machines, ...byWork(results).map(([work, found]) => table(work, found))].join('\n\n');
}

/** Puts the results in place of those of the same work and file, and writes the tables and the chart again. */
export async function publish(fresh: readonly Result[]): Promise<void> {
  const [store, page, chart] = ['results.json', '../docs/performance.md', '../docs/performance.svg'].map((name) =>
    fileURLToPath(new URL(name, import.meta.url)),
  );
  const stored = existsSync(store) ? (JSON.parse(readFileSync(store, 'utf8')) as Result[]) : [];
  const latest = new Map([...stored, ...fresh].map((result) => [`${result.work} ${result.file}`, result]));
  const results = [...latest.values()].sort((a, b) => Number(a.file > b.file) - Number(a.file < b.file));
  const write = async (filepath: string, text: string): Promise<void> =>
    writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));

  await write(
    store,
    JSON.stringify(results, (_, value: unknown) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value)),
  );
  const marked = /(?<=<!-- bench -->)[^]*(?=<!-- \/bench -->)/;
  await write(page, readFileSync(page, 'utf8').replace(marked, `\n\n${describe(results)}\n\n`));
  const rows = byWork(results).map(([work, found]) => ({
    ...WORKS[work],
    points: found
      .filter(({ file }) => !file.startsWith('random-'))
      .map((result) => ({ label: result.file, ratio: median(ratios(result)) })),
  }));
  writeFileSync(chart, drawChart(rows));
}
