import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export async function withFile(bytes: Uint8Array, use: (path: string) => Promise<void>) {
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep-'));
  try {
    writeFileSync(join(folder, 'a.gguf'), bytes);
    await use(join(folder, 'a.gguf'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
