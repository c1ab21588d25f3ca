import type { Token } from '@tokenstep/core';
import type { Match } from './ngram-index';

/** A match of this many tokens shows that the text is being copied. */
const COPY_TOKENS = 12;
/** An edit replaces at most this many tokens with at most as many. */
const EDIT_TOKENS = 8;
/** A match that goes on with a copy counts as this much longer than it is. */
const CREDIT = 4;

/** Follows a copy across a small edit, after which the text's end matches too little to find the place by itself. */
export class CopyTracker {
  /** Where the copy was last seen: a place in its source, and the length of the history then. */
  private seen?: { readonly source: readonly Token[]; readonly next: number; readonly historyLength: number };

  /** Gives `found`, the longest match for the end of the history, or a likelier place just after an edit. */
  follow(history: readonly Token[], found: Match | undefined): Match | undefined {
    if (found && found.length >= COPY_TOKENS) {
      this.seen = { source: found.tokens, next: found.next, historyLength: history.length };
      return found;
    }
    const resumed = this.afterEdit(history);
    return resumed && resumed.length >= (found?.length ?? 0) ? resumed : found;
  }

  private afterEdit(history: readonly Token[]): Match | undefined {
    if (!this.seen) return undefined;
    const { source } = this.seen;
    let { next: editInSource, historyLength: editInHistory } = this.seen;
    while (editInHistory < history.length && history[editInHistory] === source[editInSource]) {
      editInSource++;
      editInHistory++;
    }
    const written = history.length - editInHistory;
    if (written < 1 || written > EDIT_TOKENS + COPY_TOKENS) return undefined;

    // The commonest edit is one token for another.
    let best = written === 1 ? { tokens: source, next: editInSource + 1, length: CREDIT } : undefined;
    const last = Math.min(source.length - 1, editInSource + EDIT_TOKENS + written - 1);
    for (let next = editInSource + 1; next <= last; next++) {
      const most = Math.min(written, next - editInSource);
      let length = 0;
      while (length < most && source[next - 1 - length] === history[history.length - 1 - length]) length++;
      const credited = length + CREDIT;
      if (length > 0 && credited > (best?.length ?? 0)) best = { tokens: source, next, length: credited };
    }
    return best && best.next < source.length ? best : undefined;
  }
}
