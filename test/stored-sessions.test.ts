// Sessions that a release saved open whole, and go on as they would have there.
import { cpu } from '@tokenstep/backend-cpu';
import { generate, restoreSession, type LoadOptions, type SavedSession } from '@tokenstep/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectError } from './support/errors';
import { needsRealModels } from './support/real';
import { fixture, readFixture } from './support/sources';

interface Stored {
  source: string;
  options: LoadOptions;
  saved: SavedSession;
  next: number[];
}

const stored: Stored[] = [
  ...readFixture('stored/sessions-b50b8d1.json'),
  ...readFixture('stored/sessions-2ccae06.json'),
];
const isReal = ({ source }: Stored) => source.startsWith('hf:');

async function reopen(entry: Stored) {
  const { source, options, saved, next } = entry;
  await using model = await cpu({ threads: 1 }).load(isReal(entry) ? source : fixture(`tiny/${source}`), options);
  using session = restoreSession(model, saved);
  expect(session.tokens).toEqual(saved.tokens);
  expect((await generate(session, { maxTokens: 3, ignoreEos: true })).tokens).toEqual(next);

  const foreign = stored.find((other) => other.saved.fingerprint !== saved.fingerprint) as Stored;
  await expectError(() => restoreSession(model, foreign.saved), 'MODEL_MISMATCH');
}

test.each(stored.filter((entry) => !isReal(entry)))('$source, loaded with $options', reopen);

describe('on real weights', () => {
  needsRealModels();
  test.each(stored.filter(isReal))('$source, loaded with $options', reopen);
});

// These come last, because a program's architectures replace the built-in ones for the rest of the file.
describe.each(['guide', 'mixed'])('on the architectures that the %s program registers', (program) => {
  beforeAll(() => import(`./fixtures/stored/programs/${program}-b50b8d1.ts`));
  test.each<Stored>(readFixture(`stored/sessions-${program}-b50b8d1.json`))('$source, loaded with $options', reopen);
});
