import type { ReplyEvent } from '@tokenstep/core';
import type { StreamPart } from './specification';

/** Turns a reply's events into the SDK's stream parts, in which each run of text has a start and an end. */
export class PartWriter {
  private open?: { kind: 'text' | 'reasoning'; id: string };
  private blocks = 0;
  private callId = '';

  *write(event: ReplyEvent): Generator<StreamPart> {
    switch (event.type) {
      case 'thinking':
      case 'text':
        yield* this.say(event.type === 'text' ? 'text' : 'reasoning', event.text);
        break;
      case 'call-start':
        yield* this.close();
        this.callId = `call_${crypto.randomUUID()}`;
        yield { type: 'tool-input-start', id: this.callId, toolName: event.name };
        break;
      case 'call-arguments':
        yield { type: 'tool-input-delta', id: this.callId, delta: event.text };
        break;
      case 'call-end':
        yield { type: 'tool-input-end', id: this.callId };
        yield {
          type: 'tool-call',
          toolCallId: this.callId,
          toolName: event.call.name,
          input: event.call.argumentsText,
        };
    }
  }

  *close(): Generator<StreamPart> {
    if (this.open) yield { type: `${this.open.kind}-end`, id: this.open.id };
    this.open = undefined;
  }

  private *say(kind: 'text' | 'reasoning', delta: string): Generator<StreamPart> {
    if (this.open?.kind !== kind) {
      yield* this.close();
      this.open = { kind, id: String(this.blocks++) };
      yield { type: `${kind}-start`, id: this.open.id };
    }
    yield { type: `${kind}-delta`, id: this.open.id, delta };
  }
}
