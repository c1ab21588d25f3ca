import { uniqueId } from '../generation/job';
import type { ServerEvent } from '../generation/task';
import { pack } from '../packed';
import type { Block } from './blocks';

const ID_PREFIXES: Record<Block['kind'], string> = { thinking: 'rs_', text: 'msg_', call: 'fc_' };

/** A block of a reply as an item of a response's `output`, with the events that stream its content. */
export class OutputItem {
  readonly id: string;
  status: 'in_progress' | 'completed' | 'incomplete' = 'in_progress';
  private readonly callId = uniqueId('call_');

  /** @param packsThinking - Whether thinking has `encrypted_content`, without which some clients do not send it back. */
  constructor(
    private readonly block: Block,
    private readonly packsThinking: boolean,
  ) {
    this.id = uniqueId(ID_PREFIXES[block.kind]);
  }

  /** The least that stands for this item in a later request's `input`. */
  get asInput(): object {
    const { kind, name, text } = this.block;
    if (kind === 'text') return { type: 'message', role: 'assistant', content: text };
    if (kind === 'thinking') return { type: 'reasoning', summary: text };
    return { type: 'function_call', call_id: this.callId, name, arguments: text };
  }

  /** The item as it is now. */
  describe(id = this.id): object {
    const { status, block } = this;
    const head = { id, ...this.asInput, status };
    const parts = status === 'in_progress' ? [] : [this.part()];
    if (block.kind === 'call') return head;
    if (block.kind === 'text') return { ...head, content: parts };
    const packed = this.packsThinking && parts.length > 0 ? pack('thinking', block.text) : undefined;
    return { ...head, summary: parts, encrypted_content: packed };
  }

  *start(): Generator<ServerEvent> {
    const { kind, index } = this.block;
    yield { type: 'response.output_item.added', output_index: index, item: this.describe() };
    if (kind === 'text') yield this.event('content_part.added', { part: this.part() });
    if (kind === 'thinking') yield this.event('reasoning_summary_part.added', { part: this.part() });
  }

  delta(delta: string): ServerEvent {
    const { kind } = this.block;
    if (kind === 'text') return this.event('output_text.delta', { delta, logprobs: [] });
    return this.event(kind === 'call' ? 'function_call_arguments.delta' : 'reasoning_summary_text.delta', { delta });
  }

  *end(): Generator<ServerEvent> {
    const { kind, index, name, text } = this.block;
    if (kind === 'text') {
      yield this.event('output_text.done', { text, logprobs: [] });
      yield this.event('content_part.done', { part: this.part() });
    } else if (kind === 'thinking') {
      yield this.event('reasoning_summary_text.done', { text });
      yield this.event('reasoning_summary_part.done', { part: this.part() });
    } else {
      yield this.event('function_call_arguments.done', { name, arguments: text });
    }
    yield { type: 'response.output_item.done', output_index: index, item: this.describe() };
  }

  /** The whole of the thinking goes into its summary, because that is the part that clients show. */
  private part(): object {
    const { kind, text } = this.block;
    return kind === 'text'
      ? { type: 'output_text', text, annotations: [], logprobs: [] }
      : { type: 'summary_text', text };
  }

  private event(name: string, fields: object): ServerEvent {
    const { kind, index } = this.block;
    const place = { text: { content_index: 0 }, thinking: { summary_index: 0 }, call: {} }[kind];
    return { type: `response.${name}`, item_id: this.id, output_index: index, ...place, ...fields };
  }
}
