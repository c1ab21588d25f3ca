// The fingerprint needs a checksum of every weight. Those of weights that stay on disk are kept, so that only the first load
// of a large model reads all of it.
import { createHash } from 'node:crypto';
import { mkdir, readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { writeWhole, type OpenedModel } from '@tokenstep/models';

/** The checksums that are known for a model's files as they now are. A cache that cannot be used only costs time. */
export class KnownChecksums {
  private hasNew = false;

  private constructor(
    private readonly opened: Pick<OpenedModel, 'plan'>,
    private readonly path: string,
    private readonly byWeight: Map<string, string>,
  ) {}

  /** @param release - The backend's, since another may sum in another way. */
  static async open(opened: Pick<OpenedModel, 'plan' | 'stampOf'>, release: string): Promise<KnownChecksums> {
    const parts = opened.plan.weights.flatMap((weight) => weight.parts ?? weight);
    const files = [...new Set(parts.flatMap(({ path, scales }) => [path, scales?.path ?? path]))].sort();
    const name = hashOf([release, files.map((file) => [file, opened.stampOf(file)])]);
    // An empty variable counts as unset.
    const [home] = [process.env.XDG_CACHE_HOME, join(homedir(), '.cache')].filter(Boolean) as string[];
    const path = join(home, 'tokenstep', 'checksums', name);
    const text = await readFile(path, 'utf8').catch(() => '');
    const lines = [...text.matchAll(/^(\w{64}) (\d+)\n/gm)];
    return new KnownChecksums(opened, path, new Map(lines.map(([, weight, checksum]) => [weight, checksum])));
  }

  /** The checksum of a weight, by its index, from `compute` if it is not known. */
  async get(index: number, compute: () => Promise<bigint>): Promise<bigint> {
    const key = hashOf(this.opened.plan.weights[index]);
    const known = this.byWeight.get(key);
    if (known !== undefined) return BigInt(known);
    const checksum = await compute();
    this.byWeight.set(key, String(checksum));
    this.hasNew = true;
    return checksum;
  }

  /** Call it once the files are known not to have changed during the load. */
  async save(): Promise<void> {
    if (!this.hasNew) return;
    const text = [...this.byWeight].map(([weight, checksum]) => `${weight} ${checksum}\n`).join('');
    await mkdir(dirname(this.path), { recursive: true })
      .then(() => writeWhole(this.path, text))
      .catch(() => undefined);
  }
}

function hashOf(description: unknown): string {
  return createHash('sha256').update(JSON.stringify(description)).digest('hex');
}
