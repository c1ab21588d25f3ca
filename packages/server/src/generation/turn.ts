import { encodeTurn, prepareChat, type ChatRequest, type PreparedChat } from '@tokenstep/chat';
import type { Model, Token } from '@tokenstep/core';
import { invalidValue } from '../api-error';
import type { RequestSettings } from '../configure';
import type { SharedBody } from '../request/fields';
import type { Job, NamesModel, Service } from './job';
import { contextOverflow, rethrowOverflow } from './prompt';
import { serve } from './serve';
import type { Responder } from './task';

/** A request that one of the chat routes has translated. */
interface TurnOrder {
  readonly request: Request;
  readonly body: SharedBody;
  readonly idPrefix: string;
  readonly turn: ChatRequest;
  /** The route's name for the conversation. */
  readonly param: string;
  respond(job: Job, prepared: PreparedChat): Responder;
}

/** Generates the turn of any chat route. */
export function serveTurn(service: Service, order: TurnOrder): Promise<Response> {
  const { turn, param } = order;
  return serve(service, {
    ...order,
    promptCount: 1,
    async prepare(job, shared, { replyFormat }) {
      const { model } = job;
      checkTurn(model, turn, param);
      const preparing = prepareChat(model, { ...shared, ...turn, format: replyFormat });
      const prepared = job.own(await preparing.catch((error: unknown) => rethrowOverflow(model, param, error)));
      const { options, hasGrammar } = prepared;
      return { prompts: [options.prompt], options, hasGrammar, responder: order.respond(job, prepared) };
    },
  });
}

/** The prompt that a chat route would give the model, even if it is too long. */
export function turnTokens(
  { model, signal }: Job<NamesModel>,
  turn: ChatRequest,
  { replyFormat }: RequestSettings,
): Promise<readonly Token[]> {
  checkTurn(model, turn, 'messages');
  return encodeTurn(model, { ...turn, format: replyFormat, signal });
}

function checkTurn(model: Model, { messages }: ChatRequest, param: string): void {
  if (!model.tokenizer.hasChatTemplate) throw invalidValue('model', 'has no chat template: use /v1/completions');
  // Each takes at least a token, and rendering them would hold up the event loop.
  if (messages.length > model.info.contextLength) throw contextOverflow(model, param);
}
