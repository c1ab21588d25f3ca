// npx tsx packages/models/test/published/calls.ts <folder> [output.json]
// Has each .jinja file of a folder write tool calls, and checks that they are read back and can be sent back.
// The output has one call in each syntax, which is how test/fixtures/calls.json is made.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { prepareChat } from '@tokenstep/chat';
import { createReplyParser, detectReplyFormat, TokenstepError } from '@tokenstep/core';
import type { Message, Model, ReplyFormat, ToolCall } from '@tokenstep/core';
import { resolveFormat, tagsOf } from '@tokenstep/core/authoring';
import { templateModel } from '../../../../test/support/template-model';

const described = (schema: object) => ({ description: 'One', ...schema });
const properties = {
  city: described({ type: 'string' }),
  code: described({ type: 'string' }),
  days: described({ type: 'integer' }),
  exact: described({ type: 'boolean' }),
  near: described({ type: 'object', properties: { km: described({ type: 'number' }) } }),
  note: described({ type: ['string', 'null'] }),
  tags: described({ type: 'array', items: { type: 'string' } }),
};
const tools = [
  { name: 'weather', description: 'The forecast', parameters: { type: 'object', properties, required: ['city'] } },
  { name: 'time', description: 'The time', parameters: { type: 'object', properties: {} } },
];

const simple = { id: 'call00000', name: 'weather', arguments: { city: 'Oslo' } };
const nested = { city: 'Zürich 😀', code: '12', days: 2, exact: true, near: { km: 1.5 }, note: null, tags: ['a', 'b'] };
const REPLIES: Record<string, ToolCall[]> = {
  simple: [simple],
  nested: [{ ...simple, arguments: nested }],
  quotes: [{ ...simple, arguments: { city: 'The "old" town,\nby the <b>lake</b>' } }],
  empty: [{ ...simple, name: 'time', arguments: {} }],
  parallel: [simple, { id: 'call00001', name: 'weather', arguments: { city: 'Bern', days: 3 } }],
};

const question = { role: 'user', content: 'Sample question' };

/** The assistant's turn as the template writes it, from the end of the question. Undefined if it leaves a call out. */
function turnWith({ tokenizer }: Model, toolCalls: ToolCall[]): string | undefined {
  const messages = [question, { role: 'assistant', content: '', thinking: '', toolCalls }];
  try {
    const text = tokenizer.decode(tokenizer.encodeChat(messages, { tools, addGenerationPrompt: false, adapt: false }));
    const turn = text.slice(text.lastIndexOf(question.content) + question.content.length);
    const words = toolCalls.map((call) => String(call.arguments.city ?? call.name).slice(-6, -3));
    return words.every((word) => turn.includes(word)) ? turn : undefined;
  } catch (error) {
    if (error instanceof TokenstepError) return undefined;
    throw error;
  }
}

/** A turn without what the prompt has of it. */
function afterPrompt({ tokenizer }: Model, turn: string): string {
  const text = tokenizer.decode(tokenizer.encodeChat([question], { tools, adapt: false }));
  const opening = text.slice(text.lastIndexOf(question.content) + question.content.length);
  let same = 0;
  while (same < opening.length && opening[same] === turn[same]) same++;
  // The two may differ inside a marker.
  return turn.slice(same === opening.length ? same : opening.slice(0, same).replace(/<[^>]*$/, '').length);
}

function read({ tokenizer }: Model, format: ReplyFormat, pushes: number[][]) {
  const parser = createReplyParser(tokenizer, { format, tools });
  for (const tokens of pushes) parser.push(tokens);
  parser.flush();
  return parser.reply;
}

function problemWith(model: Model, turn: string, calls: ToolCall[]): string | undefined {
  const { tokenizer } = model;
  const detected = detectReplyFormat(tokenizer, []);
  // A past turn need not have the thinking that a prompt opens.
  const text = afterPrompt(model, turn);
  const format = { ...detected, thinking: 'optional' } as const;
  const tokens = tokenizer.encode(text);
  const reply = read(model, format, [tokens]);
  const plain = (each: Pick<ToolCall, 'name'> & { arguments?: object }) => [each.name, each.arguments];
  if (!isDeepStrictEqual(reply.calls.map(plain), calls.map(plain))) return `read ${JSON.stringify([reply, text])}`;
  for (let cut = 0; cut < tokens.length; cut++)
    if (!isDeepStrictEqual(read(model, format, [tokens.slice(0, cut), tokens.slice(cut)]), reply)) return `cut ${cut}`;
  // What is left is the end of the turn, which stops a real generation.
  const { start = '', call = '', end = '' } = resolveFormat(format).tools ?? {};
  const isLeftOver = ['weather', 'time', ...tagsOf(start + call + end)].some((part) => reply.text.includes(part));
  return isLeftOver ? `left ${JSON.stringify(reply.text)}` : undefined;
}

/** Whatever a reply may hold, with both kinds of instruction. Each word in capitals must reach the model. */
const HISTORY: Message[] = [
  { role: 'system', content: 'RULE' },
  { role: 'developer', content: 'HINT' },
  { role: 'user', content: 'FIRST' },
  { role: 'assistant', content: '', thinking: 'Cut off' },
  { role: 'user', content: 'SECOND' },
  { role: 'assistant', content: '', toolCalls: [{ id: 'call_0', name: 'weather', arguments: {} }] },
  { role: 'tool', content: 'REFUSAL', toolCallId: 'call_0' },
  {
    role: 'assistant',
    content: 'One moment.',
    thinking: 'Ask.',
    toolCalls: [
      { id: 'call_1', name: 'weather', arguments: { ...nested, city: 'NORTH' } },
      { id: 'call_2', name: 'weather', arguments: { city: 'SOUTH' } },
    ],
  },
  { role: 'tool', content: 'COLD', toolCallId: 'call_1' },
  { role: 'tool', content: 'WARM', toolCallId: 'call_2' },
];

async function problemWithHistory(model: Model): Promise<string | undefined> {
  try {
    using prepared = await prepareChat(model, { messages: HISTORY, tools });
    const text = model.tokenizer.decode(prepared.options.prompt);
    const words = [...(JSON.stringify(HISTORY).match(/[A-Z]{4,}/g) ?? []), 'The forecast'];
    const missing = words.filter((word) => !text.includes(word));
    return missing.length > 0 ? `leaves out ${missing.join(', ')}` : undefined;
  } catch (error) {
    if (error instanceof TokenstepError) return error.message;
    throw error;
  }
}

/** Some templates need tools or variables of their own for any chat, in `transformers` too. */
function takesPlainChat({ tokenizer }: Model): boolean {
  try {
    return tokenizer.encodeChat([question]).length > 0;
  } catch (error) {
    if (error instanceof TokenstepError) return false;
    throw error;
  }
}

function report(name: string, problem: string | undefined): boolean {
  if (problem === undefined) return true;
  console.log(`${name}: ${problem}`);
  process.exitCode = 1;
  return false;
}

const [folder, output] = process.argv.slice(2);
const samples: Record<string, { template: string; text: string }> = {};
const counts = { templates: 0, takePlainChat: 0, takeAnyHistory: 0, writeCalls: 0, readAllBack: 0 };
for (const name of readdirSync(folder).filter((each) => each.endsWith('.jinja'))) {
  const model = await templateModel(readFileSync(join(folder, name), 'utf8'));
  counts.templates++;
  if (takesPlainChat(model)) {
    counts.takePlainChat++;
    if (report(`${name}, history`, await problemWithHistory(model))) counts.takeAnyHistory++;
  }

  if (turnWith(model, REPLIES.simple) === undefined) continue;
  counts.writeCalls++;
  const { toolFormat = 'generic' } = detectReplyFormat(model.tokenizer, []);
  if (typeof toolFormat !== 'string' || toolFormat === 'generic') {
    console.log(`${name} has a syntax that is not built in, and gets the generic one`);
    continue;
  }
  const results = Object.entries(REPLIES).map(([kind, calls]) => {
    const turn = turnWith(model, calls);
    return turn === undefined || report(`${name}, ${kind}`, problemWith(model, turn, calls));
  });
  if (results.every(Boolean)) counts.readAllBack++;
  samples[toolFormat] ??= { template: name, text: afterPrompt(model, turnWith(model, REPLIES.nested) ?? '') };
}
console.log(counts);
if (output) writeFileSync(output, JSON.stringify({ tools, arguments: nested, samples }));
