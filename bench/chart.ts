export interface ChartRow {
  readonly title: string;

  readonly points: readonly { readonly label: string; readonly ratio: number }[];
}

const [WIDTH, LEFT, TOP, BAR, GAP] = [820, 270, 44, 7, 14];
const COLOURS = ['#08519c', '#4292c6', '#9ecae1', '#a63603', '#f16913', '#fdae6b'];

const text = (x: number, y: number, content: string, anchor = 'start'): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
const box = (x: number, y: number, width: number, height: number, fill: string): string =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}"/>`;

/** An SVG with a bar for each ratio, and a dark line at 1. */
export function drawChart(heading: string, rows: readonly ChartRow[]): string {
  const points = rows.flatMap((row) => row.points);
  const labels = [...new Set(points.map(({ label }) => label))];
  const most = Math.ceil(Math.max(...points.map(({ ratio }) => ratio)));
  const x = (ratio: number): number => Math.round(LEFT + (ratio / most) * (WIDTH - LEFT - 20));
  const colour = (label: string): string => COLOURS[labels.indexOf(label) % COLOURS.length];

  const parts: string[] = [];
  let y = TOP;
  for (const { title, points: bars } of rows) {
    const height = Math.max(bars.length, 1) * BAR;
    parts.push(text(LEFT - 10, y + height / 2 + 4, title, 'end'));
    parts.push(
      ...bars.map(({ label, ratio }, index) => box(LEFT, y + index * BAR, x(ratio) - LEFT, BAR - 1, colour(label))),
    );

    y += height + GAP;
  }
  const grid = Array.from(
    { length: most + 1 },
    (_, ratio) => box(x(ratio), TOP - 8, 1, y - TOP + 4, '#ccc') + text(x(ratio), y + 12, `${ratio}x`, 'middle'),
  );
  const legend = labels.map((label, index) => {
    const [left, top] = [LEFT + (index % 3) * 180, y + 28 + Math.floor(index / 3) * 18];
    return box(left, top, 10, 10, colour(label)) + text(left + 15, top + 10, label);
  });
  const height = y + 36 + Math.ceil(labels.length / 3) * 18;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="12">`,
    box(0, 0, WIDTH, height, '#fff'),
    text(WIDTH / 2, 22, heading, 'middle'),
    ...grid,
    ...parts,
    box(x(1), TOP - 8, 1, y - TOP + 4, '#000'),
    ...legend,
    '</svg>\n',
  ].join('\n');
}
