// A TypeDoc plugin that follows every link and image of the written site. TypeDoc's own checks miss some, such as a
// link to a heading of the same page.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { Application } from 'typedoc';

/** @param {Application} app */
export function load(app) {
  app.on(Application.EVENT_GENERATE_OUTPUTS_END, () => {
    for (const problem of brokenLinks(app.options.getValue('out'))) app.logger.error(problem);
  });
}

/** @param {string} site */
function* brokenLinks(site) {
  const names = readdirSync(site, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.html'));
  const pages = new Map(names.map((name) => [join(site, name), readFileSync(join(site, name), 'utf8')]));
  for (const [path, html] of pages) {
    for (const [, link] of html.matchAll(/<(?:a|img)\b[^>]*? (?:href|src)="([^"]*)"/g)) {
      const url = new URL(link, pathToFileURL(path));
      if (url.protocol !== 'file:') continue;
      const [target, anchor] = [fileURLToPath(url), decodeURIComponent(url.hash.slice(1))];
      const isFound = anchor
        ? pages.get(target)?.includes(` id="${anchor}"`)
        : existsSync(target) && statSync(target).isFile();
      if (!isFound) yield `${relative(site, path)} links to ${link}, which does not exist.`;
    }
  }
}
