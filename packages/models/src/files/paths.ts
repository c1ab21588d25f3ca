import { homedir } from 'node:os';
import { resolve } from 'node:path';

/**
 * An absolute path, with a leading `~` read as the home folder.
 *
 * @internal
 */
export function expandPath(path: string): string {
  return resolve(path.replace(/^~(?=$|[/\\])/, () => homedir()));
}
