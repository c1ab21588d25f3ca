// The server stores nothing, so what a client only hands back, such as an id or a signature, has to hold its own data.
// The data is neither secret nor signed: a client could as well send it in the open, and it is checked as if it had.
import { isUtf8 } from 'node:buffer';

const MARK = '_ts1_';

/** `prefix`, followed by a text in letters that suit an id. */
export function pack(prefix: string, text: string): string {
  return prefix + MARK + Buffer.from(text).toString('base64url');
}

/** The text that {@link pack} was given, or nothing if the string was made elsewhere. */
export function unpack(packed: string): string | undefined {
  const opening = new RegExp(`^[a-z]+(_[0-9a-f]{32})?${MARK}`).exec(packed);
  if (!opening) return undefined;
  const bytes = Buffer.from(packed.slice(opening[0].length), 'base64url');
  return isUtf8(bytes) ? bytes.toString() : undefined;
}
