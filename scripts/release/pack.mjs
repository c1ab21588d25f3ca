// `npm run pack` writes every package's tarball to build/packages, with this machine's addons.
// With --all-platforms it takes each platform's addon from packages/backend-*/build/<platform>, and needs them all.
//
// A package is packed from a copy, since it differs from its folder: the binaries' packages are on no registry until
// they are published, so a checkout that depended on them could not be installed.
import '../setup.mjs';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { installedHeaders } from '../compile-addon.mjs';
import { root, run, runNpm } from '../run.mjs';
import { publishedReadme } from './published-readme.mjs';

/** @typedef {Record<string, any>} Manifest */

/** @type {Record<string, string[]>} */
const PLATFORMS = {
  'backend-cpu': ['linux-x64', 'linux-arm64', 'darwin-x64', 'darwin-arm64', 'win32-x64'],
  'backend-cuda': ['linux-x64'],
};

const [stage, output] = [join(root, 'build/stage'), join(root, 'build/packages')];
const { GITHUB_SERVER_URL, GITHUB_REPOSITORY } = process.env;

/**
 * Copies those of some files or folders that exist.
 *
 * @param {string} from
 * @param {string[]} names
 * @param {string} to
 */
function copy(from, names, to) {
  for (const name of names.filter((each) => existsSync(join(from, each))))
    cpSync(join(from, name), join(to, name), { recursive: true });
}

/**
 * @param {string} folder
 * @param {Manifest} manifest
 */
function stageManifest(folder, manifest) {
  // Provenance requires the repository that publishes, which only the workflow knows.
  const url = `git+${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}.git`;
  const directory = existsSync(join(root, 'packages', folder)) ? `packages/${folder}` : undefined;
  const repository = GITHUB_REPOSITORY && { type: 'git', url, directory };
  copy(root, ['LICENSE'], join(stage, folder));
  writeFileSync(join(stage, folder, 'package.json'), `${JSON.stringify({ ...manifest, repository }, null, 2)}\n`);
}

/**
 * @param {Record<string, string> | undefined} ranges
 * @param {string} range
 */
function setOurRanges(ranges = {}, range) {
  for (const name of Object.keys(ranges)) if (name.startsWith('@tokenstep/')) ranges[name] = range;
}

/**
 * The folders of the other packages whose code is in a package's dist, by its source maps.
 *
 * @param {string} folder
 */
function bundledPackages(folder) {
  const dist = join(root, 'packages', folder, 'dist');
  return readdirSync(dist)
    .filter((file) => file.endsWith('.map'))
    .flatMap((file) => JSON.parse(readFileSync(join(dist, file), 'utf8')).sources)
    .flatMap((source) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(source)?.[0] ?? [])
    .map((path) => join(dist, path));
}

/**
 * @param {string} folder
 * @param {string[]} others - The folders of the packages whose code it holds.
 */
function stageLicenses(folder, others) {
  for (const other of new Set(others)) {
    const license = readdirSync(other).find((file) => /^licen[cs]e/i.test(file));
    if (!license) throw new Error(`${other} is bundled into ${folder}, and has no licence file.`);
    cpSync(join(other, license), join(stage, folder, 'licenses', `${basename(other)}.txt`));
  }
}

/**
 * Each platform to pack, with its addon.
 *
 * @param {string} backend
 */
function findAddons(backend) {
  const [build, file] = [join(root, 'packages', backend, 'build'), `${backend.replace('backend', 'tokenstep')}.node`];
  if (process.argv.includes('--all-platforms'))
    return PLATFORMS[backend].map((platform) => ({ platform, file, path: join(build, platform, file) }));
  if (!existsSync(join(build, file))) return [];
  // The set-up does not build the CUDA addon, which may be out of date.
  run('cmake', ['--build', build], { stdio: ['ignore', 'ignore', 2] });
  return [{ platform: `${process.platform}-${process.arch}`, file, path: join(build, file) }];
}

/**
 * Returns the name of the binary's package.
 *
 * @param {string} backend
 * @param {Manifest} manifest - The backend's.
 * @param {{ platform: string, file: string, path: string }} addon
 */
function stageBinary(backend, { name, version, license, engines }, { platform, file, path }) {
  const folder = `${backend}-${platform}`;
  const [os, cpu] = platform.split('-');
  const { header } = /** @type {Manifest} */ (process.report.getReport());
  const libc = process.platform === 'linux' && !header.glibcVersionRuntime ? 'musl' : 'glibc';
  const description = `The addon of ${name} for ${platform}`;

  cpSync(path, join(stage, folder, file));
  stageLicenses(folder, [installedHeaders('node-addon-api')]);
  copy(dirname(path), ['licenses'], join(stage, folder));
  writeFileSync(join(stage, folder, 'README.md'), `${description}. Install \`${name}\`, which picks the right one.\n`);
  stageManifest(folder, {
    name: `${name}-${platform}`,
    version,
    description,
    license,
    engines,
    type: 'commonjs',
    os: [os],
    cpu: [cpu],
    libc: os === 'linux' ? [libc] : undefined,
    preferUnplugged: true,
  });
  return `${name}-${platform}`;
}

/**
 * All that build.mjs needs.
 *
 * @param {string} backend
 */
async function stageSource(backend) {
  const source = join(stage, backend, 'source');
  for (const name of [backend, 'native'])
    copy(join(root, 'packages', name), ['CMakeLists.txt', 'cpp'], join(source, name));
  const headers = {
    'node-api-headers': ['LICENSE', 'include', 'def'],
    'node-addon-api': ['LICENSE.md', 'napi.h', 'napi-inl.h', 'napi-inl.deprecated.h'],
  };
  for (const [name, files] of Object.entries(headers)) copy(installedHeaders(name), files, join(source, name));
  const { build } = await import('esbuild');
  await build({
    absWorkingDir: root,
    entryPoints: ['scripts/release/build-from-source.mjs'],
    outfile: join(stage, backend, 'build.mjs'),
    bundle: true,
    platform: 'node',
    format: 'esm',
  });
}

/** @param {string} folder */
async function stagePackage(folder) {
  /** @type {Manifest} */
  const manifest = JSON.parse(readFileSync(join(root, 'packages', folder, 'package.json'), 'utf8'));
  if (manifest.private) return;
  copy(join(root, 'packages', folder), [...manifest.files, 'README.md', 'CHANGELOG.md'], join(stage, folder));
  if (GITHUB_REPOSITORY) {
    const readme = join(stage, folder, 'README.md');
    const files = `${GITHUB_SERVER_URL}/${GITHUB_REPOSITORY}/blob/v${manifest.version}`;
    writeFileSync(readme, publishedReadme(readFileSync(readme, 'utf8'), `packages/${folder}`, files));
  }
  // A plan must meet the addon of its own release, and changesets would leave a peer's range at an earlier one.
  setOurRanges(manifest.dependencies, manifest.version);
  setOurRanges(manifest.peerDependencies, `^${manifest.version}`);
  stageLicenses(folder, bundledPackages(folder));
  if (folder in PLATFORMS) {
    await stageSource(folder);
    const binaries = findAddons(folder).map((addon) => stageBinary(folder, manifest, addon));
    manifest.optionalDependencies = Object.fromEntries(binaries.map((name) => [name, manifest.version]));
  }
  stageManifest(folder, { ...manifest, files: undefined, scripts: undefined, devDependencies: undefined });
}

for (const folder of [stage, output]) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
}
for (const folder of readdirSync(join(root, 'packages')).filter((name) => !name.startsWith('.')))
  await stagePackage(folder);
const folders = readdirSync(stage).map((folder) => `./${folder}`);
runNpm(['pack', '--loglevel=warn', '--pack-destination=../packages', ...folders], { cwd: stage });
console.error(`The tarballs are in ${output}.`);
