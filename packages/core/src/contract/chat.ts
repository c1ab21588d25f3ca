import type { ToolFormat } from '../chat/format/tool-formats';
import type { ToolSyntax } from '../chat/format/tool-syntax';

/** One turn of a conversation. */
export interface Message {
  /** `'system'`, `'developer'`, `'user'`, `'assistant'`, `'tool'`, or another role that the model's template knows. */
  readonly role: string;
  /** The text of the turn. */
  readonly content: string;
  /** What an assistant thought before it answered. */
  readonly thinking?: string;
  /** The tools that an assistant called. */
  readonly toolCalls?: readonly ToolCall[];
  /** For a tool's result: the call that it answers. */
  readonly toolCallId?: string;
  /** The name of the speaker or the tool. */
  readonly name?: string;
}

/** A call that an assistant made. */
export interface ToolCall {
  /** Pairs the call with its result. */
  readonly id?: string;
  /** The tool's name. */
  readonly name: string;
  /** The arguments, as JSON values. */
  readonly arguments: Readonly<Record<string, unknown>>;
}

/** A function that the model may call. */
export interface Tool {
  /** The name that calls use. */
  readonly name: string;
  /** What the tool does, for the model to read. */
  readonly description?: string;
  /** A JSON Schema of the arguments. */
  readonly parameters?: Readonly<Record<string, unknown>>;
}

/** A tool as OpenAI's API wraps it. */
export interface FunctionTool {
  /** Always `'function'`. */
  readonly type: 'function';
  /** The tool. */
  readonly function: Tool;
}

/** A tool without OpenAI's wrapper. */
export function bareTool<Bare extends Pick<Tool, 'name'>>(tool: Bare | { readonly function: Bare }): Bare {
  return 'function' in tool ? tool.function : tool;
}

export function isInstruction({ role }: Message): boolean {
  return role === 'system' || role === 'developer';
}

/** A conversation with one more system message, after the instructions that open it. */
export function withInstruction(messages: readonly Message[], content: string): Message[] {
  const firstTurn = messages.findIndex((message) => !isInstruction(message));
  return messages.toSpliced(firstTurn < 0 ? messages.length : firstTurn, 0, { role: 'system', content });
}

/** How to render a conversation. */
export interface ChatOptions {
  /** The tools that the model may call, bare or wrapped as in OpenAI's API. */
  tools?: readonly (Tool | FunctionTool)[];
  /**
   * Whether to rewrite what the template would leave out or refuse, so that the model sees all of the conversation.
   * Tools, calls and results become text, instructions are joined, and calls are numbered. With `false`, the text is
   * exactly that of `transformers`. Default: only if there are tools and the template would leave them out.
   */
  adapt?: boolean;
  /** How `adapt` writes calls. With `'generic'`, the template's own way with tools is not used. Default: the model's. */
  toolFormat?: ToolFormat | ToolSyntax;
  /** More variables for the template, such as `{ enable_thinking: false }`. */
  variables?: Readonly<Record<string, unknown>>;
  /** Whether to end by opening the assistant's turn. Default: true, unless `continueLastMessage` is set. */
  addGenerationPrompt?: boolean;
  /** Leaves the last message open, so that the model continues an answer that was begun for it. */
  continueLastMessage?: boolean;
  /** The date that the template sees, read in UTC. The default is fixed at 26 July 2024, so that tokens are too. */
  date?: Date;
  /** Whether text in messages, tools and variables that spells a special token becomes that token. Default: false. */
  parseSpecial?: boolean;
  /** The most tokens that are of use, as for `encode`. Default: no limit. */
  limit?: number;
}
