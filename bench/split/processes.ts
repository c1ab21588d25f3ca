// The other processes of a split, and a link with a delay.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export interface Started extends Disposable {
  readonly address: string;
  /** Its peak resident memory, from Linux's /proc. */
  peakBytes(): number;
}

function started(child: ChildProcess, address: string): Started {
  const status = (): string => readFileSync(`/proc/${child.pid}/status`, 'utf8');
  return {
    address,
    peakBytes: () => 1024 * Number(/VmHWM:\s*(\d+)/.exec(status())?.[1]),
    [Symbol.dispose]: () => void child.kill(),
  };
}

async function listen(server: Server): Promise<number> {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}

export async function startStage(file: string): Promise<Started> {
  const command = fileURLToPath(new URL('../../packages/cli/bin/tokenstep.js', import.meta.url));
  const child = spawn(process.execPath, [command, 'stage', file, '--port', '0', '--threads', '1'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  for await (const line of createInterface(child.stdout)) return started(child, line.slice(line.lastIndexOf(' ') + 1));
  throw new Error('The stage did not start.');
}

/** llama.cpp's, which cannot choose a port itself. */
export async function startRpcServer(program: string): Promise<Started> {
  const probe = createServer();
  const port = await listen(probe);
  await once(probe.close(), 'close');
  const child = spawn(program, ['--port', String(port), '--threads', '1'], { stdio: 'ignore' });
  await Promise.all([once(child, 'spawn'), sleep(500)]);
  return started(child, `127.0.0.1:${port}`);
}

/** An address that leads to a port on loopback, half of a round trip later each way. */
export async function delayed(address: string, roundTripMs: number): Promise<string> {
  function forward(from: Socket, to: Socket): void {
    from.setNoDelay().on('data', (bytes) => setTimeout(() => to.write(bytes), roundTripMs / 2));
    from.on('error', () => undefined).on('close', () => to.destroy());
  }
  const server = createServer((near) => {
    const far = connect(Number(address.split(':')[1]), '127.0.0.1');
    forward(near, far);
    forward(far, near);
  });
  return `127.0.0.1:${await listen(server.unref())}`;
}
