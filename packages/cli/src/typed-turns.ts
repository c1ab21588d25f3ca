import { EventEmitter, on } from 'node:events';
import type { Interface } from 'node:readline';

/** A terminal hands over a paste within this time, and nobody types a line in it. */
const PASTE_MS = 30;

/** What is entered at a terminal. Lines that were pasted together are one turn, which waits for an unfinished last line. */
export async function* typedTurns(terminal: Interface): AsyncGenerator<string> {
  const turns = new EventEmitter();
  const lines: string[] = [];
  let timer: NodeJS.Timeout | undefined;
  const send = (): unknown => lines.length > 0 && turns.emit('turn', lines.splice(0).join('\n'));

  terminal.on('line', (line) => {
    lines.push(line);
    clearTimeout(timer);
    timer = setTimeout(() => terminal.line === '' && send(), PASTE_MS);
  });
  terminal.on('close', () => {
    clearTimeout(timer);
    send();
    turns.emit('turn', undefined);
  });
  for await (const [turn] of on(turns, 'turn') as AsyncIterable<[string | undefined]>) {
    if (turn === undefined) return;
    yield turn;
  }
}
