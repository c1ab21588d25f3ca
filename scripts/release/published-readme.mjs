import { posix } from 'node:path';

/**
 * A package's README as npm should show it. npm has only the package, so each link to a file of the repository becomes
 * that file's address. The note on installing before the first release is left out.
 *
 * @param {string} text
 * @param {string} folder - The package's folder in the repository, such as `packages/core`.
 * @param {string} files - The address under which the files of this release are.
 */
export function publishedReadme(text, folder, files) {
  return text
    .replace(/^Until the packages are on npm,.*\n\n/m, '')
    .replace(/\]\((?![a-z]+:|#)([^)\s]+)\)/g, (_, path) => `](${files}/${posix.join(folder, path)})`);
}
