import type { Message } from '../contract/chat';
import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { TokenstepError } from '../errors';
import { spacedJson } from './json';

/**
 * How a model writes a tool call.
 *
 * - `'qwen-json'`, of Qwen2.5 and Qwen3: `<tool_call>{"name": ..., "arguments": {...}}</tool_call>`
 * - `'qwen-xml'`, of Qwen3.5: `<tool_call><function=name><parameter=key>value</parameter></function></tool_call>`
 * - `'llama-json'`, of Llama 3: `{"name": ..., "parameters": {...}}`, at the start of the reply
 */
export type ToolFormat = 'qwen-json' | 'qwen-xml' | 'llama-json';

/** How a model writes its reply to one prompt. */
export interface ReplyFormat {
  /** Absent if its template has no tool calls in a known format. */
  readonly toolFormat?: ToolFormat;
  /** `'optional'`: the reply may begin with a thinking block. `'open'`: the prompt has already begun one. */
  readonly thinking: 'none' | 'optional' | 'open';
}

/** The strings that give a reply its structure. A vocabulary may have any of them as a special token. */
export const REPLY_MARKERS = {
  /** Begins thinking. */
  thinkingStart: '<think>',
  /** Ends thinking. */
  thinkingEnd: '</think>',
  /** Begins a call in the Qwen formats. */
  callStart: '<tool_call>',
  /** Ends a call in the Qwen formats. */
  callEnd: '</tool_call>',
  /** May come before Llama 3's call. */
  pythonTag: '<|python_tag|>',
} as const;

/** Enough for a marker and some line breaks, even with a token for each byte. */
const TAIL_TOKENS = 16;

const PROBE: readonly Message[] = [
  { role: 'user', content: 'a' },
  { role: 'assistant', content: '', thinking: 'b', toolCalls: [{ id: 'c', name: 'called', arguments: { d: 1 } }] },
];

/** What a chat template does with the sample conversation. */
interface TemplateHabits {
  readonly format: ReplyFormat;
  /** Whether it asks for calls in `qwen-json`, and yet leaves earlier ones out. */
  readonly dropsCalls: boolean;
}

const knownHabits = new WeakMap<Tokenizer, TemplateHabits>();

/** Finds the format from how the chat template writes a sample conversation, and from how `prompt` ends. */
export function detectReplyFormat(tokenizer: Tokenizer, prompt: readonly Token[]): ReplyFormat {
  const { format } = habitsOf(tokenizer);
  const tail = tokenizer.decode(prompt.slice(-TAIL_TOKENS)).trimEnd();
  if (tail.endsWith(REPLY_MARKERS.thinkingStart)) return { ...format, thinking: 'open' };
  return { ...format, thinking: tail.endsWith(REPLY_MARKERS.thinkingEnd) ? 'none' : format.thinking };
}

/**
 * The messages to give `encodeChat`, so that the model sees the calls that it made. SmolLM3's template leaves out
 * `toolCalls`, and a model that sees only their results calls again. For such a template, the calls and the thinking
 * that led to them become their message's text, as the model writes them. For any other, the messages are returned as they are.
 */
export function withVisibleCalls(tokenizer: Tokenizer, messages: readonly Message[]): readonly Message[] {
  if (!messages.some(({ toolCalls }) => toolCalls?.length) || !habitsOf(tokenizer).dropsCalls) return messages;
  const { thinkingStart, thinkingEnd, callStart, callEnd } = REPLY_MARKERS;
  return messages.map((message) => {
    const { toolCalls = [], thinking, content, ...rest } = message;
    if (toolCalls.length === 0) return message;
    const thought = thinking ? thinkingStart + thinking + thinkingEnd : '';
    const calls = toolCalls.map(
      (call) => callStart + spacedJson({ name: call.name, arguments: call.arguments }) + callEnd,
    );
    return { ...rest, content: [thought, content, ...calls].filter((part) => part !== '').join('\n') };
  });
}

function habitsOf(tokenizer: Tokenizer): TemplateHabits {
  const habits = knownHabits.get(tokenizer) ?? probeTemplate(tokenizer);
  knownHabits.set(tokenizer, habits);
  return habits;
}

function probeTemplate(tokenizer: Tokenizer): TemplateHabits {
  const text = renderProbe(tokenizer);
  const toolFormat = toolFormatOf(text);
  // Some templates drop past thinking, and then only the vocabulary tells.
  const marker = tokenizer.encode(REPLY_MARKERS.thinkingEnd, { bos: false, parseSpecial: true });
  const thinks = text.includes(REPLY_MARKERS.thinkingEnd) || marker.length === 1;
  return {
    format: { ...(toolFormat && { toolFormat }), thinking: thinks ? 'optional' : 'none' },
    dropsCalls: toolFormat === 'qwen-json' && !/["']called["']/.test(text),
  };
}

function renderProbe(tokenizer: Tokenizer): string {
  const parameters = { type: 'object', properties: {} };
  const options = { tools: [{ name: 'listed', description: 'e', parameters }], addGenerationPrompt: false };
  try {
    return tokenizer.decode(tokenizer.encodeChat(PROBE, options));
  } catch (error) {
    if (error instanceof TokenstepError && error.code === 'CHAT_TEMPLATE') return '';
    throw error;
  }
}

function toolFormatOf(text: string): ToolFormat | undefined {
  if (/<tool_call>\s*<function=/.test(text)) return 'qwen-xml';
  if (/<tool_call>\s*\{/.test(text)) return 'qwen-json';
  return /\{\s*"name":\s*"called",\s*"parameters":/.test(text) ? 'llama-json' : undefined;
}
