// A TypeDoc plugin that arranges the site's pages as the README's "Documentation" section lists them.
import { readFileSync } from 'node:fs';
import { relative } from 'node:path';
import { Converter, ReflectionGroup } from 'typedoc';

/** @param {import('typedoc').Application} app */
export function load(app) {
  // The low priority runs this after TypeDoc's own grouping, which it replaces.
  app.converter.on(Converter.EVENT_RESOLVE_END, ({ project }) => arrange(project, app.logger), -1000);
}

/**
 * @param {import('typedoc').ProjectReflection} project
 * @param {import('typedoc').Logger} logger
 */
function arrange(project, logger) {
  const pages = new Map();
  for (const page of project.documents ?? []) {
    const path = relative('.', project.files.getReflectionPath(page) ?? '').replaceAll('\\', '/');
    page.name = /^# (.+)/.exec(readFileSync(path, 'utf8'))?.[1] ?? page.name;
    pages.set(path, page);
  }

  const sections = listedSections();
  sections.set('Packages', [...pages.keys()].filter((path) => path.startsWith('packages/')).sort());
  const listed = [...sections.values()].flat();
  for (const path of pages.keys()) {
    if (!listed.includes(path)) logger.error(`${path} is not listed in README.md: add it under "Documentation".`);
  }

  /** @type {(title: string, children: ReflectionGroup['children']) => ReflectionGroup} */
  const group = (title, children) => Object.assign(new ReflectionGroup(title, project), { children });
  project.groups = [
    ...[...sections].map(([title, paths]) =>
      group(
        title,
        paths.flatMap((path) => pages.get(path) ?? []),
      ),
    ),
    group('API reference', project.children ?? []),
  ];
}

/** Each subheading of the section, with the pages that its table's rows begin with. */
function listedSections() {
  const [, ...sections] = readFileSync('README.md', 'utf8').split('\n## Documentation')[1].split('\n### ');
  return new Map(
    sections.map((text) => [
      text.split(/\r?\n/)[0],
      [...text.matchAll(/^\| \[.+?\]\((.+?)\)/gm)].map(([, path]) => path),
    ]),
  );
}
