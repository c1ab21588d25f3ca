import { readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/scratch';
import { run, tool } from './project';
import { libraries, ROOT, tarballs } from './tarballs';

const binaries = tarballs.filter(({ manifest }) => manifest.os);

function unpack(tarball: string) {
  const folder = scratchFolder();
  run(folder, ['tar', '-xf', tarball, '--strip-components=1']);
  return { folder, files: readdirSync(folder, { recursive: true, encoding: 'utf8' }) };
}

test('each public package is packed, and the binaries are the optional dependencies', () => {
  const folders = readdirSync(join(ROOT, 'packages')).filter((folder) => folder !== 'native');
  const optional = tarballs.flatMap(({ manifest }) => Object.keys(manifest.optionalDependencies ?? {}));
  const names = folders.map((folder) => (folder === 'cli' ? 'tokenstep' : `@tokenstep/${folder}`));
  expect(tarballs.map(({ name }) => name).sort()).toEqual([...names, ...optional].sort());
  expect(optional).not.toEqual([]);
});

test('every package has one version, and asks for that of the others', () => {
  const { version } = tarballs[0].manifest;
  for (const { manifest } of tarballs) {
    expect(manifest.version).toBe(version);
    for (const [name, range] of Object.entries({ ...manifest.dependencies, ...manifest.optionalDependencies }))
      if (name.startsWith('@tokenstep/')) expect(range, `${name} in ${manifest.name}`).toBe(version);
  }
});

test('code that is bundled comes with its licence', () => {
  const { files } = unpack(tarballs.filter(({ name }) => name === '@tokenstep/server')[0].path);
  expect(files).toContain('licenses/zod.txt');
});

test.each(tarballs)('$name passes publint, runs no script, and declares all that it imports', ({ path, manifest }) => {
  const { folder, files } = unpack(path);
  run(folder, [tool('publint'), '--strict', path]);
  expect(files).toEqual(expect.arrayContaining(['LICENSE', 'README.md']));
  // npm would compile a binding.gyp unasked.
  expect(files).not.toContain('binding.gyp');
  expect(manifest).not.toHaveProperty('scripts');
  expect(files.filter((file) => file.endsWith('.node'))).toHaveLength(manifest.os ? 1 : 0);

  const declared = Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies });
  const imported = files
    .filter((file) => /\.[cm]?[jt]s$/.test(file))
    .flatMap((file) => ts.preProcessFile(readFileSync(join(folder, file), 'utf8'), true, true).importedFiles)
    .map(({ fileName }) => fileName)
    .filter((name) => !name.startsWith('.') && !isBuiltin(name));
  expect(imported.filter((name) => !declared.some((each) => `${name}/`.startsWith(`${each}/`)))).toEqual([]);
  expect(declared).not.toContain('@tokenstep/native');
});

test.each(libraries)(
  '$name has types for every way of importing it, and core as a peer',
  ({ name, path, manifest }) => {
    run(ROOT, [tool('attw'), '--no-definitely-typed', path]);
    if (name !== '@tokenstep/core')
      expect(manifest.peerDependencies).toHaveProperty(['@tokenstep/core'], `^${manifest.version}`);
  },
);

// Only portable.sh's compiler can pass. An ordinary build needs the glibc of the machine that made it.
const isPortable = Boolean(process.env.CI) || process.env.CXX?.includes('conda');

test.runIf(isPortable).each(binaries.filter(({ manifest }) => manifest.os?.includes('linux')))(
  '$name needs nothing but glibc 2.28',
  ({ path }) => {
    const { folder, files } = unpack(path);
    const elf = run(folder, [
      'readelf',
      '--wide',
      '--dynamic',
      '-V',
      ...files.filter((file) => file.endsWith('.node')),
    ]);
    const all = (pattern: RegExp) => [...elf.matchAll(pattern)].map((match) => match[1]);
    const versions = all(/Name: (\S+) +Flags/g);
    expect(versions).not.toEqual([]);
    expect(versions.filter((name) => !(Number(/^GLIBC_2\.(\d+)/.exec(name)?.[1]) <= 28))).toEqual([]);
    expect(
      all(/Shared library: \[(.+)\]/g).filter((name) => !/^(lib(c|m|dl|rt|pthread)\.so|ld-linux)/.test(name)),
    ).toEqual([]);
    expect(all(/\(R(?:UN)?PATH\)(.+)/g)).toEqual([]);
  },
);
