import type { GenerateOptions, GenerateResult, StreamChunk, Token } from '@tokenstep/core';

/** The names in the responses of one route. */
export interface Dialect {
  readonly idPrefix: string;
  readonly object: string;
  readonly chunkObject: string;
}

/** What a route makes of a request: all that differs between chat and plain completions. */
export interface Task {
  /** Each has `n` choices. */
  readonly prompts: readonly Prompt[];
  /** What all of their generations share. */
  readonly options: GenerateOptions<unknown>;
  readonly hasGrammar: boolean;
}

export interface Prompt {
  readonly tokens: readonly Token[];
  /** Called for each of its choices. */
  writer(): ChoiceWriter;
}

/** Puts one choice into OpenAI's words. */
export interface ChoiceWriter {
  /**
   * Is given every chunk, in order. In a stream it gives the chunk's fields, which hold until the next call, or nothing
   * if the chunk adds nothing.
   */
  push(chunk: StreamChunk): Promise<object | undefined>;
  /** Its fields when it is not streamed, after the last chunk. */
  whole(result: GenerateResult): object;
}
