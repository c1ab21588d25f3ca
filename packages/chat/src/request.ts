import type { ChatOptions, GenerateOptions, Message, ReplyFormat, Tool } from '@tokenstep/core';
import { checkOptionNames, GENERATE_OPTIONS, invalidArgument, type OptionNames } from '@tokenstep/core/authoring';
import type { GrammarSource, JsonSchema, StandardSchema, ToolChoice } from '@tokenstep/grammar';
import { SAMPLER_OPTIONS, type SamplerOptions } from '@tokenstep/sampler';
import type { ChatChunk } from './reply';
import type { Thinking } from './thinking';

/** A JSON Schema, or the schema of a library such as Zod. */
export type AnswerSchema = JsonSchema | StandardSchema;

/** The type of the values that fit a schema. */
export type SchemaValue<Schema> = Schema extends StandardSchema<infer Output> ? Output : unknown;

/** A function that the model may call. */
export interface ChatTool extends Omit<Tool, 'parameters'> {
  /** The schema of its arguments. A library's schema is used for its JSON Schema, and its own checks are not run. */
  readonly parameters?: AnswerSchema;
  /** MCP's name for `parameters`, so that a server's tools can be given as they are. */
  readonly inputSchema?: AnswerSchema;
  /**
   * `true` enforces `parameters` in every call, and refuses a keyword that cannot be enforced. `false` leaves the
   * arguments free. By default, whenever the reply is under a grammar, they keep to every keyword that can be enforced.
   */
  readonly strict?: boolean;
}

/** One turn to generate. The options of `generate` and of `createSampler` mean what they mean there. */
export interface ChatRequest<Schema extends AnswerSchema = AnswerSchema>
  extends
    Omit<GenerateOptions<unknown>, 'prompt' | 'messages' | 'chat' | 'onChunk' | 'sequence' | 'tokenHealing'>,
    SamplerOptions {
  /** The whole conversation so far. */
  messages: readonly Message[];
  /** The tools that the model may call, bare or wrapped as in OpenAI's API. */
  tools?: readonly (ChatTool | { readonly type: 'function'; readonly function: ChatTool })[];
  /** Whether the model must call a tool, and which. Default: `'auto'`, which leaves it to the model. */
  toolChoice?: ToolChoice;
  /** Whether a reply may have several calls. Default: true. */
  parallelCalls?: boolean;
  /** The answer is JSON that fits this, and the reply's `value` is that JSON, parsed. */
  schema?: Schema;
  /** Whether the system message gives the schema. It is enforced either way. Default: true. */
  describeSchema?: boolean;
  /** In place of a `schema`: a pattern, choices or a GBNF grammar that the answer must fit. The model is not told of it. */
  grammar?: GrammarSource;
  /** Whether the model thinks first, and for how long. Default: as its chat template has it, with no limit. */
  thinking?: Thinking;
  /** For the chat template. */
  chat?: Pick<ChatOptions, 'variables' | 'date' | 'parseSpecial' | 'addGenerationPrompt' | 'continueLastMessage'>;
  /** Corrects the reply format that is detected from the chat template. */
  format?: Partial<ReplyFormat>;
  /** Called with each chunk, and awaited. If it throws, the turn fails. */
  onChunk?: (chunk: ChatChunk<SchemaValue<Schema>>) => void | Promise<void>;
}

/** The options that are neither the loop's nor a sampler's, or that mean something else here. */
export type TurnOptions = Omit<ChatRequest, keyof SamplerOptions | keyof LoopOptions | 'onChunk'>;
export type LoopOptions = Omit<GenerateOptions<unknown>, 'prompt' | 'messages' | 'chat' | 'onChunk'>;

const TURN_OPTIONS: OptionNames<TurnOptions> = {
  messages: true,
  tools: true,
  toolChoice: true,
  parallelCalls: true,
  schema: true,
  describeSchema: true,
  grammar: true,
  thinking: true,
  chat: true,
  format: true,
};

/** Checks the names of a request's options, and sorts them by who takes them. One that both have goes to the loop. */
export function splitRequest(request: Omit<ChatRequest, 'onChunk'>): {
  turn: TurnOptions;
  sampling: SamplerOptions;
  loop: LoopOptions;
} {
  checkOptionNames('chat', request, { ...GENERATE_OPTIONS, ...SAMPLER_OPTIONS, ...TURN_OPTIONS });
  const { messages, prompt, sequence, tokenHealing } = request as Record<string, unknown>;
  if (prompt !== undefined) throw invalidArgument('prompt', "left out, and given as a user's message", prompt);
  if (sequence !== undefined) throw invalidArgument('sequence', 'left out, and a session used in its place', sequence);
  if (tokenHealing) throw invalidArgument('tokenHealing', 'left out, since a reply begins a new turn', tokenHealing);
  if (!Array.isArray(messages)) throw invalidArgument('messages', 'an array of messages', messages);
  const stray = messages.findIndex((message) => typeof message !== 'object' || message === null);
  if (stray >= 0) throw invalidArgument(`messages[${stray}]`, 'a message', messages[stray]);

  const given = Object.entries<unknown>(request).filter(([, value]) => value !== undefined);
  const pick = (isWanted: (name: string) => boolean): object =>
    Object.fromEntries(given.filter(([name]) => isWanted(name)));
  return {
    turn: pick((name) => name in TURN_OPTIONS) as TurnOptions,
    sampling: pick((name) => name in SAMPLER_OPTIONS && !(name in GENERATE_OPTIONS)),
    loop: pick((name) => name in GENERATE_OPTIONS && !(name in TURN_OPTIONS) && name !== 'onChunk'),
  };
}
