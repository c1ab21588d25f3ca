import type { ChatReader, ChatReply } from '@tokenstep/chat';
import type { StreamChunk } from '@tokenstep/core';
import type { ApiError } from '../api-error';
import { uniqueId, type Job } from '../generation/job';
import type { Responder, ServerEvent } from '../generation/task';
import { pack } from '../packed';
import type { ResponsesBody } from '../request/responses';
import { blockEvents, type BlockEvent } from './blocks';
import { OutputItem } from './output-item';

/**
 * Answers on /v1/responses. Unless a request sets `store` to false, its client may later send only the ids of the items,
 * so an id holds its item. A streamed item needs its id before it has any content. A stream therefore ends with one more
 * item, of empty reasoning, whose id holds all the others.
 */
export class ResponsesResponder implements Responder {
  readonly trailer = '';
  private readonly createdAt = Math.floor(Date.now() / 1000);
  private readonly items: OutputItem[] = [];
  private readonly mayBeReferredTo: boolean;
  private sequenceNumber = 0;

  constructor(
    private readonly job: Job,
    private readonly body: ResponsesBody,
    private readonly reader: ChatReader,
  ) {
    this.mayBeReferredTo = body.store !== false;
  }

  async whole(chunks: AsyncIterable<StreamChunk>): Promise<object> {
    let reply: ChatReply | undefined;
    for await (const event of blockEvents(this.reader, chunks)) {
      this.track(event);
      if (event.type === 'finish') ({ reply } = event);
    }
    const idOf = ({ id, asInput }: OutputItem): string =>
      this.mayBeReferredTo ? pack(id, JSON.stringify(asInput)) : id;
    return this.response(
      this.items.map((item) => item.describe(idOf(item))),
      reply,
    );
  }

  async *events(chunks: AsyncIterable<StreamChunk>): AsyncGenerator<ServerEvent, void> {
    for await (const event of blockEvents(this.reader, chunks)) {
      this.track(event);
      for (const each of this.translate(event)) yield { ...each, sequence_number: this.sequenceNumber++ };
    }
  }

  /** OpenAI documents the error's fields in the event itself, and its client throws only if they are under `error`. */
  failure({ code, message, param, openAiBody }: ApiError): ServerEvent {
    return { type: 'error', code, message, param, ...openAiBody, sequence_number: this.sequenceNumber++ };
  }

  private track(event: BlockEvent): void {
    if (event.type === 'end') this.items[event.block.index].status = event.isCut ? 'incomplete' : 'completed';
    if (event.type !== 'start') return;
    const packsThinking = !this.mayBeReferredTo || this.body.include.includes('reasoning.encrypted_content');
    this.items.push(new OutputItem(event.block, packsThinking));
  }

  private translate(event: BlockEvent): Iterable<ServerEvent> {
    switch (event.type) {
      case 'begin':
        return ['response.created', 'response.in_progress'].map((type) => ({ type, response: this.response([]) }));
      case 'start':
        return this.items[event.block.index].start();
      case 'delta':
        return [this.items[event.block.index].delta(event.text)];
      case 'end':
        return this.items[event.block.index].end();
      case 'finish':
        return this.finish(event.reply);
    }
  }

  private *finish(reply: ChatReply): Generator<ServerEvent> {
    const output = this.items.map((item) => item.describe());
    if (this.mayBeReferredTo) {
      const held = JSON.stringify(this.items.map(({ id, asInput }) => [id, asInput]));
      const item = { id: pack(uniqueId('rs_'), held), type: 'reasoning', summary: [] };
      yield { type: 'response.output_item.added', output_index: output.length, item };
      yield { type: 'response.output_item.done', output_index: output.length, item };
      output.push(item);
    }
    yield { type: `response.${statusOf(reply)}`, response: this.response(output, reply) };
  }

  private response(output: readonly object[], reply?: ChatReply): object {
    const { body } = this;
    const status = statusOf(reply);
    return {
      id: this.job.id,
      object: 'response',
      created_at: this.createdAt,
      model: body.model,
      status,
      error: null,
      incomplete_details: status === 'incomplete' ? { reason: 'max_output_tokens' } : null,
      output,
      usage: reply ? usageOf(reply) : null,
      store: false,
      previous_response_id: null,

      // A response repeats these of its request.
      instructions: body.instructions ?? null,
      max_output_tokens: body.max_output_tokens ?? null,
      metadata: body.metadata ?? {},
      parallel_tool_calls: body.parallel_tool_calls,
      reasoning: body.reasoning ?? null,
      temperature: body.temperature ?? null,
      top_p: body.top_p ?? null,
      text: { format: body.text?.format ?? { type: 'text' } },
      tool_choice: body.tool_choice,
      tools: body.tools,
      truncation: body.truncation,
    };
  }
}

function statusOf(reply?: ChatReply): string {
  if (!reply) return 'in_progress';
  return reply.finishReason === 'length' ? 'incomplete' : 'completed';
}

function usageOf({ usage, thinkingTokens }: ChatReply): object {
  return {
    input_tokens: usage.promptTokens,
    input_tokens_details: { cached_tokens: usage.reusedTokens },
    output_tokens: usage.completionTokens,
    output_tokens_details: { reasoning_tokens: thinkingTokens },
    total_tokens: usage.promptTokens + usage.completionTokens,
  };
}
