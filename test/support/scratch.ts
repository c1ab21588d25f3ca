import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { fixture } from './sources';

/** A folder that is removed when the test ends. Its name has a space and an accent, as users' folders do. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'tokenstep é '));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

export function scratchFile(name: string, contents: Uint8Array | string) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, contents);
  return path;
}

/** A copy of a tiny model's folder, with some keys of its JSON files replaced. */
export function editedFolder(architecture: string, edits: Record<string, object> = {}) {
  return editedCopy(fixture(`tiny/${architecture}`), edits);
}

/** The same for any folder. */
export function editedCopy(source: string, edits: Record<string, object> = {}) {
  const folder = scratchFolder();
  cpSync(source, folder, { recursive: true });
  for (const [name, edit] of Object.entries(edits)) {
    const path = join(folder, name);
    writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), ...edit }));
  }
  return folder;
}
