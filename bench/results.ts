// What the benchmark found, as tables and in the docs.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { drawChart } from './chart';
import { US } from './contender';
import type { Limits } from './limits';
import { formatTable, median, spread } from './statistics';
import { WORKS, type Figures, type Work } from './works';

export interface Result {
  readonly work: string;
  readonly file: string;
  readonly machine: string;
  /** As measured just before this file. */
  readonly limits: Limits;
  readonly figures: Figures;
  readonly ceiling?: number;
}

/** Whether it is one of the files of make-shapes.ts. */
const isRandom = (file: string): boolean => /^(random|shape)-/.test(file);

/** How many times better we were than the best other side, in each round. A lone figure stands for every round. */
function ratios({ work, figures }: Result): number[] {
  const { [US]: mine, ...others } = figures;
  const ratio = (own: number, other: number): number =>
    WORKS[work].unit === 'tokens a second' ? own / other : other / own;
  const against = Object.values(others).map((theirs) =>
    mine.map((own, round) => ratio(own, theirs[round % theirs.length])),
  );
  return against.reduce((a, b) => (median(b) < median(a) ? b : a));
}

/** The result without the peers that are not llama.cpp. */
function againstLlamaCpp(result: Result): Result {
  const kept = Object.entries(result.figures).filter(([side]) => !side.startsWith('ik_'));
  return { ...result, figures: Object.fromEntries(kept) };
}

function meetsTarget(result: Result): boolean {
  const { target, q8Target = target, randomTarget = target, shareTarget = Infinity } = WORKS[result.work];
  if (WORKS[result.work].isForShapes) return median(ratios(againstLlamaCpp(result))) >= target;
  const ratio = median(ratios(result));
  if (isRandom(result.file)) return ratio >= randomTarget;
  const share = median(result.figures[US]) / (result.ceiling ?? Infinity);
  return share >= shareTarget || ratio >= (result.file.endsWith('Q8_0') ? q8Target : target);
}

function describeTargets({ target, q8Target, randomTarget, shareTarget, isForShapes }: Work): string {
  if (isForShapes) return `The target is ${target} times llama.cpp.`;
  const sentences = [`The target is ${target}${shareTarget ? `, or ${100 * shareTarget}% of the limit` : ''}.`];
  if (q8Target) sentences.push(`On Q8_0 it is ${q8Target}.`);
  if (randomTarget) sentences.push(`On random weights it is ${randomTarget}.`);
  return sentences.join(' ');
}

function byWork(results: readonly Result[]): [string, Result[]][] {
  return Object.keys(WORKS)
    .map((work): [string, Result[]] => [work, results.filter((result) => result.work === work)])
    .filter(([, found]) => found.length > 0);
}

function table(work: string, results: Result[]): string {
  const { title, unit, isForShapes } = WORKS[work];
  const sides = [...new Set(results.flatMap(({ figures }) => Object.keys(figures)))];
  const hasCeiling = results.some(({ ceiling }) => ceiling);
  const rows = results.map((result) => {
    const { file, figures, ceiling } = result;
    const digits = unit === 'seconds' ? 2 : Number(median(figures[US]) < 100);
    const cell = (values: number[], places: number): string =>
      values.length > 1 ? spread(values, places) : values[0].toFixed(places);
    const mark = meetsTarget(result) ? '' : '**';
    return [
      file,
      String(figures[US].length),
      ...sides.map((side) => (side in figures ? cell(figures[side], digits) : '')),
      mark + cell(ratios(isForShapes ? againstLlamaCpp(result) : result), 2) + mark,
      ...(isForShapes ? [median(ratios(result)).toFixed(2)] : []),
      ...(hasCeiling ? [ceiling ? `${Math.round((100 * median(figures[US])) / ceiling)}%` : ''] : []),
    ];
  });
  const header = [
    'File',
    'Rounds',
    ...sides,
    ...(isForShapes ? ['Over llama.cpp', 'Over the best'] : ['Ratio']),
    ...(hasCeiling ? ['Of the limit'] : []),
  ];
  return `### ${title}\n\nIn ${unit}. ${describeTargets(WORKS[work])}\n\n${formatTable(header, rows)}`;
}

/** A section for each machine. */
export function describe(results: readonly Result[]): string {
  const sections = [...new Set(results.map(({ machine }) => machine))].flatMap((machine) => {
    const own = results.filter((result) => result.machine === machine);
    const range = (key: keyof Limits, digits: number): string =>
      spread([...new Set(own.map(({ limits }) => limits[key] / 1e9))], digits);
    return [
      `## ${machine}`,
      `It reads ${range('bandwidth', 1)} GB/s, and peaks at ${range('integerPeak', 0)} billion 8-bit products a second.`,
      ...byWork(own).map(([work, found]) => table(work, found)),
    ];
  });
  return sections.join('\n\n');
}

/** The real models against the peers, on the machine that has the most results. */
function chartOf(results: readonly Result[]): string {
  const countOf = (machine: string): number => results.filter((result) => result.machine === machine).length;
  const machine = results.map((result) => result.machine).reduce((a, b) => (countOf(b) > countOf(a) ? b : a));
  const shown = results.filter(
    (result) => result.machine === machine && result.work !== 'ready-made' && !isRandom(result.file),
  );
  const rows = byWork(shown).map(([work, found]) => ({
    title: WORKS[work].title,
    points: found.map((result) => ({ label: result.file, ratio: median(ratios(result)) })),
  }));
  return drawChart(`Times better than the best peer, on ${machine}`, rows);
}

/** Each table of this run takes the place of the whole table of the same machine and work, so none mixes two runs. */
export async function publish(fresh: readonly Result[]): Promise<void> {
  const [store, page, chart] = ['results.json', '../docs/benchmarks.md', '../docs/performance.svg'].map((name) =>
    fileURLToPath(new URL(name, import.meta.url)),
  );
  const stored = existsSync(store) ? (JSON.parse(readFileSync(store, 'utf8')) as Result[]) : [];
  const isReplaced = (old: Result): boolean =>
    fresh.some(({ machine, work }) => machine === old.machine && work === old.work);
  const results = [...stored.filter((old) => !isReplaced(old)), ...fresh].sort(
    (a, b) => Number(a.file > b.file) - Number(a.file < b.file),
  );
  const write = async (filepath: string, text: string): Promise<void> =>
    writeFileSync(filepath, await format(text, { ...(await resolveConfig(filepath)), filepath }));

  await write(
    store,
    JSON.stringify(results, (_, value: unknown) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value)),
  );
  const marked = /(?<=<!-- bench -->)[^]*(?=<!-- \/bench -->)/;
  await write(page, readFileSync(page, 'utf8').replace(marked, `\n\n${describe(results)}\n\n`));
  writeFileSync(chart, chartOf(results));
}
