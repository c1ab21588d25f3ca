import { THINKING_BUDGETS, type ChatRequest, type Thinking, type ThinkingEffort } from '@tokenstep/chat';
import { TokenstepError } from '@tokenstep/core';
import { InvalidArgumentError, type Command } from 'commander';
import { readTextFile } from './input';

/** The flags that only a model with a chat template can follow. */
export interface TurnFlags {
  system?: string;
  schema?: string;
  tools?: string;
  think?: Thinking;
  date?: Date;
}

export type TurnOptions = Pick<ChatRequest, 'messages' | 'schema' | 'tools' | 'thinking' | 'chat'>;

const EFFORTS = Object.keys(THINKING_BUDGETS);

export function withTurnFlags(command: Command): Command {
  return command
    .option('--system <text>', 'a system message')
    .option('--schema <file>', 'a JSON Schema that the answer must fit, as a file or as JSON')
    .option('--tools <file>', "the tools that the model may call, as a file or as JSON, in OpenAI's or MCP's form")
    .option('--think <how>', `on, off, the most tokens to think for, or an effort: ${EFFORTS.join(', ')}`, thinking)
    .option('--date <day>', "the date that the chat template sees: 'today', or such as 2026-03-31", day);
}

function thinking(text: string): Thinking {
  if (text === 'on' || text === 'off') return text === 'on';
  if (/^\d{1,9}$/.test(text)) return { budget: Number(text) };
  if (EFFORTS.includes(text)) return { effort: text as ThinkingEffort };
  throw new InvalidArgumentError(`It must be on, off, a number of tokens, or one of ${EFFORTS.join(', ')}.`);
}

/** Templates read a date in UTC, so today's local day is moved there. */
function day(text: string): Date {
  const now = new Date();
  if (text === 'today') return new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate()));
  const date = new Date(text);
  if (!Number.isNaN(date.getTime()) && date.toISOString().slice(0, 10) === text) return date;
  throw new InvalidArgumentError("It must be 'today', or a day such as 2026-03-31.");
}

/** The options that the flags stand for, with the messages that open a conversation. */
export async function readTurnFlags({ system, schema, tools, think, date }: TurnFlags): Promise<TurnOptions> {
  // An MCP server lists its tools inside an object.
  const listed = tools === undefined ? undefined : await readJson('--tools', tools);
  return {
    messages: system === undefined ? [] : [{ role: 'system', content: system }],
    schema: schema === undefined ? undefined : await readJson('--schema', schema),
    tools: (listed && 'tools' in listed ? listed.tools : listed) as TurnOptions['tools'],
    thinking: think,
    chat: { date },
  };
}

export function refuseTurnFlags(flags: TurnFlags): void {
  const name = (['system', 'schema', 'tools', 'think', 'date'] as const).find((each) => flags[each] !== undefined);
  if (name === undefined) return;
  throw new TokenstepError(
    'INVALID_ARGUMENT',
    `--${name} needs a chat template: leave out --raw, or use an instruction-tuned model.`,
  );
}

async function readJson(flag: string, given: string): Promise<object> {
  const isInline = /^\s*[[{]/.test(given);
  const text = isInline ? given : await readTextFile(given);
  const invalid = (problem: string): TokenstepError =>
    new TokenstepError('INVALID_ARGUMENT', `${flag}${isInline ? '' : ` ${given}`} ${problem}.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw invalid(`is not JSON (${(error as Error).message}): mend it`);
  }
  if (typeof value !== 'object' || value === null) throw invalid('is a single value: give an object or an array');
  return value;
}
