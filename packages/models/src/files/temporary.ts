// A killed process cannot remove its temporary files. So each is named after its owner, and a later process removes it:
//
//     tokenstep-<machine>-<process id>-<when the process started>-<random>.tmp
import { createHash, randomBytes } from 'node:crypto';
import { lstat, readdir, readFile, readlink, unlink } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';

const NAME = /^tokenstep-([0-9a-f]{12})-([1-9]\d*)-(\d+)-[0-9a-f]{8}\.tmp$/;
const UNKNOWN_START = '0';

export const DAY_MS = 24 * 60 * 60 * 1000;

export async function temporaryPath(folder: string): Promise<string> {
  const owner = [await machine(), process.pid, await startOf(process.pid)].join('-');
  return join(folder, `tokenstep-${owner}-${randomBytes(4).toString('hex')}.tmp`);
}

/** Removes the folder's temporary files whose owners have ended. It never fails: what it cannot remove stays. */
export async function clearTemporaries(folder: string): Promise<void> {
  for (const name of await readdir(folder).catch(() => [])) {
    const owner = NAME.exec(name);
    if (!owner) continue;
    const [, ownerMachine, pid, start] = owner;
    const path = join(folder, name);
    // A process on another machine cannot be looked up, but one that lives keeps writing.
    const isAbandoned =
      ownerMachine === (await machine()) ? await hasEnded(Number(pid), start) : await isIdle(path, DAY_MS);
    if (isAbandoned) await unlink(path).catch(() => undefined);
  }
}

/** Whether the file is there, and nothing has written to it for so long. */
export async function isIdle(path: string, milliseconds: number): Promise<boolean> {
  const stats = await lstat(path).catch(() => undefined);
  return stats !== undefined && Date.now() - stats.mtimeMs > milliseconds;
}

/** Names the place within which a process id means one process. On Linux each boot and each container is its own. */
async function machine(): Promise<string> {
  const boot = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => '');
  const container = await readlink('/proc/self/ns/pid').catch(() => '');
  return createHash('sha256').update([hostname(), boot, container].join()).digest('hex').slice(0, 12);
}

async function hasEnded(pid: number, start: string): Promise<boolean> {
  try {
    // Signal 0 is not sent. It only asks whether the process exists.
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ESRCH') return true;
  }
  // The id may have passed to a later process, as it does whenever a container restarts.
  const current = await startOf(pid);
  return start !== UNKNOWN_START && current !== UNKNOWN_START && current !== start;
}

/** In clock ticks since the boot. Only Linux tells, in the 20th field after the program's name. */
async function startOf(pid: number): Promise<string> {
  const status = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '');
  const fields = status.slice(status.lastIndexOf(')') + 2).split(' ');
  return fields.at(19) ?? UNKNOWN_START;
}
