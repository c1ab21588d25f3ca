import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { cpu } from '@tokenstep/backend-cpu';
import { remote, serveStage, type StageOptions } from '@tokenstep/backend-split';
import { onTestFinished } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { BIN } from '../../cli/test/tokenstep';

export const oneThread = () => cpu({ threads: 1 });

/** One for localhost that signs itself. */
export function certificate() {
  const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(scratchFolder(), name));
  const subject = ['-subj', '/CN=stage', '-addext', 'subjectAltName=DNS:localhost'];
  const kind = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes'];
  execFileSync('openssl', ['req', '-x509', ...kind, ...subject, '-out', cert, '-keyout', key], { stdio: 'ignore' });
  return { cert: readFileSync(cert, 'utf8'), key: readFileSync(key, 'utf8') };
}

/** A stage in this process, reached through a socket. It is closed when the test ends. */
export async function served(source: string, options: StageOptions = {}) {
  const server = await serveStage(oneThread(), source, { port: 0, ...options });
  onTestFinished(() => server.close());
  return { server, stage: remote(server.address) };
}

/** `tokenstep stage`, which is killed when the test ends. */
export class StageProcess {
  address = '127.0.0.1:0';
  private child?: ReturnType<typeof spawn>;

  constructor(
    private readonly source: string,
    private readonly flags: string[] = [],
  ) {
    onTestFinished(() => this.kill());
  }

  /** On the port that it had before, if it has run. */
  async start(source = this.source) {
    const port = this.address.split(':')[1];
    const args = [BIN, 'stage', source, '--port', port, '--threads', '1', ...this.flags];
    const child = (this.child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] }));
    for await (const line of createInterface(child.stdout)) {
      this.address = line.split(' ').at(-1) ?? '';
      return this;
    }
    throw new Error('The stage ended before it listened.');
  }

  signal(name: NodeJS.Signals) {
    this.child?.kill(name);
  }

  async kill(name: NodeJS.Signals = 'SIGKILL') {
    const { child } = this;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    child.kill(name);
    await once(child, 'exit');
  }
}
