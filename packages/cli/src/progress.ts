import type { LoadProgress } from '@tokenstep/core';
import { resolveModel } from '@tokenstep/models';

const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

/** One line that is redrawn on a terminal. A log gets a line for each tenth of a large download, and no more. */
export class ProgressBar {
  private drawn?: string;

  /** @param work - What follows any download. */
  constructor(
    private readonly output: Pick<NodeJS.WriteStream, 'write' | 'isTTY' | 'columns'>,
    private readonly work = 'Loading',
  ) {}

  show({ stage, name, bytes, totalBytes }: LoadProgress): void {
    const { isTTY, columns } = this.output;
    if (!isTTY && (stage === 'load' || totalBytes < 1e6)) return;
    const percent = Math.floor((100 * bytes) / totalBytes);
    const state = `${name} ${isTTY ? percent : Math.floor(percent / 10)}`;
    if (state === this.drawn) return;
    this.drawn = state;

    const bar = '#'.repeat(Math.floor((percent * BAR_WIDTH) / 100)).padEnd(BAR_WIDTH, '-');
    const action = stage === 'download' ? `Downloading ${name}` : this.work;
    const line = `[${bar}] ${String(percent).padStart(3)}% of ${(totalBytes / 1e6).toFixed(1)} MB  ${action}`;
    this.output.write(isTTY ? CLEAR_LINE + line.slice(0, (columns || 80) - 1) : `${line}\n`);
  }

  clear(): void {
    if (this.output.isTTY && this.drawn !== undefined) this.output.write(CLEAR_LINE);
  }
}

/** The path of a source, which is first downloaded, with a progress bar, if it is on the hub. */
export function download(source: string): Promise<string> {
  const bar = new ProgressBar(process.stderr);
  return resolveModel(source, { onProgress: (progress) => bar.show(progress), check: true }).finally(() => bar.clear());
}

export function formatBytes(bytes: number): string {
  const [unit, size] = bytes >= 1e9 ? ['GB', 1e9] : bytes >= 1e6 ? ['MB', 1e6] : ['kB', 1e3];
  return `${(bytes / size).toFixed(unit === 'GB' ? 2 : 1)} ${unit}`;
}
