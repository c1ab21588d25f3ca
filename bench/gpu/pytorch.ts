// PyTorch with transformers as a peer: a process of time_pytorch.py, which times a round for each line that it reads.
import { spawn, type ChildProcessByStdio } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import type { Scale } from './scale';

export class PyTorch {
  /** Resolves once it has compiled its kernels, or to false if it cannot run here. It says why on standard error. */
  readonly isReady: Promise<boolean>;
  private readonly child: ChildProcessByStdio<Writable, Readable, null>;
  private readonly lines: AsyncIterator<string, undefined>;

  constructor(python: string, { onGpu, tokens }: Scale) {
    const script = fileURLToPath(new URL('time_pytorch.py', import.meta.url));
    this.child = spawn(python, [script, JSON.stringify({ ...onGpu, tokens })], { stdio: ['pipe', 'pipe', 'inherit'] });
    this.child.on('error', ({ message }) => console.error(`PyTorch is NOT timed: ${message}`));
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    this.isReady = this.lines.next().then(({ value }) => value === 'ready');
  }

  /** Tokens a second of a decode, a short prefill and a long one. */
  async rates(): Promise<number[]> {
    this.child.stdin.write('\n');
    const { value } = await this.lines.next();
    if (value === undefined) throw new Error('PyTorch has ended in the middle of the run.');
    return JSON.parse(value) as number[];
  }

  close(): void {
    this.child.kill();
  }
}
