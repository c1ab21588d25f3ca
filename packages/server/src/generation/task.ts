import type { GenerateOptions, StreamChunk, Token } from '@tokenstep/core';
import type { ApiError } from '../api-error';

/** What a route makes of a request: all that differs from one route to another. */
export interface Task {
  /** Each has `n` choices. */
  readonly prompts: readonly (readonly Token[])[];
  /** What all of their generations share. */
  readonly options: GenerateOptions<unknown>;
  readonly hasGrammar: boolean;
  readonly responder: Responder;
}

/** A server-sent event. One that has a `type` is sent under that name. */
export type ServerEvent = Readonly<Record<string, unknown>> & { readonly type?: string };

/** Puts the chunks of a request's choices into the words of its route. */
export interface Responder {
  /** The response, if it is not streamed. */
  whole(chunks: AsyncIterable<StreamChunk>): Promise<object>;
  /** The events of a stream. The first must wait for a chunk, so that a failure before that has its own status. */
  events(chunks: AsyncIterable<StreamChunk>): AsyncIterable<ServerEvent>;
  /** The last event of a stream that fails. */
  failure(error: ApiError): ServerEvent;
  /** What follows the events of a stream that does not fail. */
  readonly trailer: string;
}
