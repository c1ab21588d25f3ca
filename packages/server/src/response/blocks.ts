import type { ChatReader, ChatReply } from '@tokenstep/chat';
import type { ReplyEvent, StreamChunk } from '@tokenstep/core';

/** A run of thinking, a run of text, or one call. Anthropic calls it a content block, and OpenAI an output item. */
export interface Block {
  readonly kind: 'thinking' | 'text' | 'call';
  readonly index: number;
  /** The tool's name, in a call. */
  readonly name?: string;
  /** All of it so far. In a call, it is the JSON of the arguments. */
  text: string;
}

/** A reply is one `begin`, then a `start`, some `delta`s and an `end` for each block, and then one `finish`. */
export type BlockEvent =
  | { readonly type: 'begin' }
  | { readonly type: 'start'; readonly block: Block }
  | { readonly type: 'delta'; readonly block: Block; readonly text: string }
  | { readonly type: 'end'; readonly block: Block; readonly isCut: boolean }
  | { readonly type: 'finish'; readonly reply: ChatReply };

/** Reads the one completion of a turn as blocks. */
export async function* blockEvents(reader: ChatReader, chunks: AsyncIterable<StreamChunk>): AsyncGenerator<BlockEvent> {
  let hasBegun = false;
  let count = 0;
  let open: Block | undefined;

  function* end(isCut = false): Generator<BlockEvent> {
    if (open) yield { type: 'end', block: open, isCut };
    open = undefined;
  }

  function* start(kind: Block['kind'], name?: string): Generator<BlockEvent, Block> {
    yield* end();
    const block = (open = { kind, index: count++, name, text: '' });
    yield { type: 'start', block };
    return block;
  }

  function* write(event: ReplyEvent, isLengthReached: boolean): Generator<BlockEvent> {
    if (event.type === 'call-start') yield* start('call', event.name);
    else if (event.type === 'call-end') yield* end(isLengthReached && !event.call.arguments);
    else {
      const kind = event.type === 'call-arguments' ? 'call' : event.type;
      const block = open?.kind === kind ? open : yield* start(kind);
      block.text += event.text;
      yield { type: 'delta', block, text: event.text };
    }
  }

  for await (const chunk of chunks) {
    const { events, reply } = await reader.read(chunk);
    if (!hasBegun) yield { type: 'begin' };
    hasBegun = true;
    const isLengthReached = reply?.finishReason === 'length';
    for (const event of events) yield* write(event, isLengthReached);
    if (!reply) continue;
    // Agents take a reply with no block at all for one that is unfinished, and ask again.
    const isSilent = count === 0 || (open?.kind === 'thinking' && !isLengthReached);
    if (isSilent) yield* start('text');
    yield* end(isLengthReached);
    yield { type: 'finish', reply };
  }
}
