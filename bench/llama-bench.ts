// A native peer: the llama-bench of llama.cpp, or of its fork ik_llama.cpp.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/** What a peer is timed on: steps of `rows` rows, or else `decoded` tokens, one at a time, after `depth` others. */
export interface NativeWork {
  readonly rows?: number;
  readonly decoded?: number;
  readonly depth?: number;
  readonly repetitions?: number;
}

/** It never samples, and computes the logits of a step's last row only. */
export class LlamaBench {
  readonly name: string;
  private readonly program: string;
  private readonly flags: string[];
  private readonly help: string;

  /** @param peer - `name=path flags`, of which only the path is needed. */
  constructor(peer: string, file: string, threads: number) {
    const [, name = 'llama-bench', program, ownFlags = ''] = /^(?:([^=]+)=)?(.*?)( -.*)?$/s.exec(peer) ?? [];
    [this.name, this.program] = [name, program];
    const { stdout, error } = spawnSync(program, ['--help'], { encoding: 'utf8' });
    if (error) throw new Error(`${program} cannot be run: --llama-bench takes 'name=path flags'.`, { cause: error });
    this.help = stdout;
    this.flags = ['-m', file, '-t', String(threads), '-fa', '1', '-o', 'json'];
    this.flags.push(...ownFlags.split(' ').filter(Boolean));
  }

  /** A fork may lack the file's architecture. */
  loadsFile(): boolean {
    return spawnSync(this.program, [...this.flags, ...this.noWarmUp, '-p', '1', '-n', '0', '-r', '1']).status === 0;
  }

  /** Tokens a second in each repetition. A short prompt comes first, in place of a warm-up as long as the work. */
  speeds({ rows = 0, decoded = 0, depth = 0, repetitions = 1 }: NativeWork): number[] {
    if (depth === 0) return this.run('-p', `2,${rows}`, '-n', decoded, '-r', repetitions);
    if (this.has('--n-depth')) return this.run('-p', 0, '-n', decoded, '-d', depth, '-r', repetitions);
    // The fork would fill its cache again for each repetition, so it gives one figure for all their tokens.
    return this.run('-p', 0, '-n', 0, '-gp', `${depth},${decoded * repetitions}`, '-r', 1);
  }

  /** Tokens a second in each test that the flags ask for, after its own warm-up. Prompts come first. */
  warmSpeeds(...work: (string | number)[]): number[] {
    return this.runTests([...work, '-r', 1]).flat();
  }

  /** Its peak resident MiB on a short prompt, from Linux's /proc. It needs least when it does not map the file. */
  async peakMemory(): Promise<number> {
    const unmapped = this.has('--load-mode') ? ['--load-mode', 'none'] : ['--mmap', '0'];
    const work = ['-p', '16', '-n', '0', '-r', '1'];
    const child = spawn(this.program, [...this.flags, ...this.noWarmUp, ...unmapped, ...work], { stdio: 'ignore' });
    let peak = 0;
    while (child.exitCode === null && child.signalCode === null) {
      peak = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))?.[1] ?? peak);
      await setTimeout(5);
    }
    if (child.exitCode !== 0) throw new Error(`${this.program} failed.`);
    return peak / 1024;
  }

  private has(flag: string): boolean {
    return this.help.includes(flag);
  }

  private get noWarmUp(): string[] {
    return this.has('--no-warmup') ? ['--no-warmup'] : ['--warmup', '0'];
  }

  /** The speeds of the last test. */
  private run(...work: (string | number)[]): number[] {
    return this.runTests([...this.noWarmUp, ...work]).at(-1) ?? [];
  }

  /** The fork prints other lines among its JSON. */
  private runTests(work: readonly (string | number)[]): number[][] {
    const output = execFileSync(this.program, [...this.flags, ...work.map(String)], {
      encoding: 'utf8',
      stdio: 'pipe',
    });
    const lists = output.match(/(?<="samples_ts": )\[.*?\]/g);
    if (!lists) throw new Error(`${this.program} printed no speed.`);
    return lists.map((list) => JSON.parse(list) as number[]);
  }
}
