import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/scratch';
import { canRun, run } from './project';
import { ROOT, type Manifest } from './tarballs';

test.runIf(canRun('actionlint'))('the release workflow passes actionlint', () => {
  expect(run(ROOT, ['actionlint', '.github/workflows/release.yml'])).toBe('');
});

test('a changeset for one package gives every package the next version', () => {
  const folder = scratchFolder();
  const paths = readdirSync(join(ROOT, 'packages')).map((name) => `packages/${name}/package.json`);
  for (const path of [...paths, 'package.json', '.changeset/config.json']) cpSync(join(ROOT, path), join(folder, path));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const read = () => paths.map((path): Manifest => JSON.parse(readFileSync(join(folder, path), 'utf8')));
  const major = parseInt(read()[0].version) + 1;

  // By default, changesets would take a minor release of a peer such as core for a major one of its dependents.
  for (const [name, kind, version] of [
    ['sampler', 'major', `${major}.0.0`],
    ['core', 'minor', `${major}.1.0`],
  ]) {
    writeFileSync(join(folder, '.changeset/change.md'), `---\n'@tokenstep/${name}': ${kind}\n---\n\nA change.\n`);
    run(folder, [join(ROOT, 'node_modules/.bin/changeset'), 'version']);
    expect(read().map((manifest) => manifest.version)).toEqual(paths.map(() => version));
  }
});
