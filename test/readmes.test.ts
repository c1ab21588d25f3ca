import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { publishedReadme } from '../scripts/release/published-readme.mjs';

const root = new URL('..', import.meta.url);
const FILES = 'https://example.com/owner/repo/blob/v1.0.0';
const folders = readdirSync(new URL('packages', root)).filter((name) => name !== 'native');

test.each(folders)('on npm, each link in the README of %s leads to a file of the release', (name) => {
  const folder = `packages/${name}`;
  const text = publishedReadme(readFileSync(new URL(`${folder}/README.md`, root), 'utf8'), folder, FILES);
  const links = [...text.matchAll(/\]\((.+?)\)/g)].map(([, link]) => link);
  expect(links.filter((link) => !/^(https:|#)/.test(link))).toEqual([]);
  const paths = links.filter((link) => link.startsWith(FILES)).map((link) => link.slice(FILES.length + 1));
  expect(paths).not.toEqual([]);
  expect(paths.filter((path) => path.includes('..') || !existsSync(new URL(path, root)))).toEqual([]);
  expect(text).not.toContain('Until the packages');
});
