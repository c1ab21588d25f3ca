export interface ChartRow {
  readonly title: string;
  readonly target: number;
  readonly points: readonly { readonly label: string; readonly ratio: number }[];
}

const [WIDTH, LEFT, TOP, BAR, GAP] = [820, 270, 44, 7, 14];
const COLOURS = ['#08519c', '#4292c6', '#9ecae1', '#a63603', '#f16913', '#fdae6b'];

const text = (x: number, y: number, content: string, anchor = 'start'): string =>
  `<text x="${x}" y="${y}" text-anchor="${anchor}">${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
const box = (x: number, y: number, width: number, height: number, fill: string): string =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}"/>`;

/** An SVG with a bar for each ratio, and a black mark at each row's target. */
export function drawChart(rows: readonly ChartRow[]): string {
  const points = rows.flatMap((row) => row.points);
  const labels = [...new Set(points.map(({ label }) => label))];
  const most = Math.ceil(Math.max(...points.map(({ ratio }) => ratio), ...rows.map(({ target }) => target)));
  const x = (ratio: number): number => Math.round(LEFT + (ratio / most) * (WIDTH - LEFT - 20));
  const colour = (label: string): string => COLOURS[labels.indexOf(label) % COLOURS.length];

  const parts: string[] = [];
  let y = TOP;
  for (const { title, target, points: bars } of rows) {
    const height = Math.max(bars.length, 1) * BAR;
    parts.push(text(LEFT - 10, y + height / 2 + 4, title, 'end'));
    parts.push(
      ...bars.map(({ label, ratio }, index) => box(LEFT, y + index * BAR, x(ratio) - LEFT, BAR - 1, colour(label))),
    );
    parts.push(box(x(target) - 1, y - 3, 2, height + 5, '#000'));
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
    text(LEFT, 22, 'How many times better than the best other side. The black mark is the target.'),
    ...grid,
    ...parts,
    ...legend,
    '</svg>\n',
  ].join('\n');
}
