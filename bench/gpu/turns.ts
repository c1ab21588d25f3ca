// Times the sides of a comparison in turns, and makes its table.
import { formatTable, median, spread } from '../statistics';

/** Tokens a second, by the name of the work. A peer leaves out what it cannot do. */
export type Rates = Partial<Record<string, number>>;

export interface Side {
  readonly name: string;
  /** One round of all its work. */
  round(): Rates | Promise<Rates>;
}

/** For each side, its rounds. */
export async function takeTurns(sides: readonly Side[], rounds: number): Promise<Rates[][]> {
  const results = sides.map((): Rates[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, side] of sides.entries()) results[index].push(await side.round());
  }
  return results;
}

export interface ExtraColumn {
  readonly title: string;
  cell(work: string, ourRate: number): string;
}

/** The first side is ours. The ratio is to the fastest peer, round by round. */
export function tableOf(sides: readonly Side[], results: readonly Rates[][], extra: ExtraColumn[] = []): string {
  const rows = Object.keys(results[0][0]).map((work) => {
    const rates = results.map((rounds) => rounds.flatMap((round) => round[work] ?? []));
    const [ours, ...peers] = rates;
    const best = peers.filter((peer) => peer.length > 0).sort((a, b) => median(b) - median(a))[0] as
      number[] | undefined;
    const ratios = best ? ours.map((rate, round) => rate / best[round]) : [];
    const cells = [...rates.map((each) => cellOf(each, 0)), cellOf(ratios, 2)];
    return [work, ...cells, ...extra.map((column) => column.cell(work, median(ours)))];
  });
  return formatTable(
    ['Tokens a second', ...sides.map(({ name }) => name), 'Ratio', ...extra.map(({ title }) => title)],
    rows,
  );
}

function cellOf(values: readonly number[], digits: number): string {
  return values.length > 0 ? spread(values, digits) : '';
}
