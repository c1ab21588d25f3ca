import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { scratchFolder } from './scratch';
import { fixture, readFixture } from './sources';

/** The texts, and what sentence-transformers and `tokenizers` make of them on the tiny models. */
export const EXPECTED = readFixture('retrieval/expected.json');

export const tiny = (name: string) => fixture(`retrieval/${name}`);

/** A copy of a tiny model's folder. An object replaces some keys of a JSON file, and an array the whole file. */
export function editedModel(name: string, edits: Record<string, object>) {
  const folder = scratchFolder();
  cpSync(tiny(name), folder, { recursive: true });
  for (const [file, edit] of Object.entries(edits)) {
    const path = join(folder, file);
    const old = existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : {};
    writeFileSync(path, JSON.stringify(Array.isArray(edit) ? edit : { ...old, ...edit }));
  }
  return folder;
}

/** Compares as many elements of each vector as the expected one has. */
export function expectNear(actual: ArrayLike<number>[], expected: number[][], tolerance: number) {
  expect(actual.length).toBe(expected.length);
  const errors = expected.flatMap((row, index) => row.map((value, column) => Math.abs(value - actual[index][column])));
  expect(errors.length).toBeGreaterThan(0);
  expect(Math.max(...errors)).toBeLessThan(tolerance);
}
