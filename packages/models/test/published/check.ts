// npx tsx packages/models/test/published/check.ts <folder> [python]
// Renders some chats through each .jinja file of a folder, here and in Python's transformers, and compares the texts.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { TokenstepError, type ChatOptions, type Message } from '@tokenstep/core';
import { ChatRenderer } from '../../src/tokenizer/chat';
import { Placeholders } from '../../src/tokenizer/placeholders';

const [folder, python = 'python3'] = process.argv.slice(2);

const properties = {
  city: { type: 'string', description: "The city's name", enum: ['Oslo', 'Zürich'] },
  days: { type: 'integer', description: 'How many', minimum: 1, default: 3 },
  scale: { type: 'number', description: 'A "factor"', maximum: 0.5 },
  exact: { type: 'boolean', description: 'Whether', default: false },
  note: { type: ['string', 'null'], description: 'Two\nlines', default: null },
  tags: { type: 'array', description: 'Some', items: { type: 'string' } },
  near: {
    type: 'object',
    description: 'Where',
    properties: { km: { type: 'number', description: 'Far' } },
    required: ['km'],
  },
  either: { description: 'One', anyOf: [{ type: 'string' }, { type: 'null' }], nullable: true },
};
const toolWith = (name: string, given: object) => ({
  name,
  description: 'Gives <it> & more',
  parameters: { type: 'object', properties: given, required: Object.keys(given).slice(0, 1) },
});
const simple = [toolWith('weather', { city: properties.city }), toolWith('time', {})];
const full = [toolWith('weather', properties), { name: 'time' }];

const say = (role: string, content: string, more: Partial<Message> = {}): Message => ({ role, content, ...more });
const [system, question] = [say('system', 'Be brief.'), say('user', ' Is it "warm" in Zürich? 😀\n')];
const turns = [question, say('assistant', 'Yes.\n'), say('user', 'And now?')];
const nested = { city: 'Oslo', days: 2, scale: 0.25, exact: true, note: null, tags: ['a', "it's"], near: { km: 1.5 } };

function calling(calls: Record<string, unknown>[], more: Partial<Message> = {}): Message[] {
  const toolCalls = calls.map((each, index) => ({ id: `call0000${index}`, name: 'weather', arguments: each }));
  const results = toolCalls.map(({ id, name }) => say('tool', '{"warm": true}', { toolCallId: id, name }));
  return [question, say('assistant', '', { toolCalls, ...more }), ...results];
}

const CHATS: Record<string, [Message[], ChatOptions?]> = {
  plain: [[question]],
  system: [[system, question]],
  turns: [[system, ...turns]],
  finished: [turns.slice(0, 2), { addGenerationPrompt: false }],
  tools: [[question], { tools: simple }],
  'every type': [[system, question], { tools: full }],
  'every type, all described': [[question], { tools: full.slice(0, 1) }],
  call: [calling([{ city: 'Oslo' }]), { tools: simple }],
  'call without arguments': [calling([{}]), { tools: simple }],
  'nested and null arguments': [calling([nested]), { tools: simple }],
  'parallel calls': [calling([{ city: 'Oslo' }, nested], { content: 'One moment.' }), { tools: simple }],
  'answered call': [[...calling([nested], { thinking: 'Ask.' }), ...turns.slice(1)], { tools: simple }],
  thinking: [
    [question, say('assistant', 'Yes.', { thinking: 'Hm.' }), turns[2]],
    { variables: { enable_thinking: true } },
  ],
  'thinking in the text': [[question, say('assistant', '<think>\nHm.\n</think>\n\nYes.'), turns[2]]],
  'no thinking': [turns, { variables: { enable_thinking: false, thinking: false, reasoning_effort: 'low' } }],
  'functions as a variable': [turns, { variables: { functions: JSON.stringify(simple), datetime: 'Jul 26 2024' } }],
  '100 turns': [[system, ...Array.from({ length: 100 }, () => turns.slice(0, 2)).flat(), question], { tools: simple }],
};

function render(source: string, [messages, options = {}]: [Message[], ChatOptions?]) {
  const namedTokens = { bos_token: '<s>', eos_token: '</s>' };
  const renderer = new ChatRenderer({ chatTemplates: { default: source }, namedTokens });
  try {
    return { text: renderer.render(messages, options, new Placeholders()) };
  } catch (error) {
    if (!(error instanceof TokenstepError)) throw error;
    return { text: null, problem: error.message };
  }
}

/** Python gets the same variables that a template gets here. */
const VARIABLES =
  '{{ dict(messages=messages, tools=tools, bos_token=bos_token, eos_token=eos_token, add_generation_prompt=add_generation_prompt) | tojson }}';
const chats = Object.values(CHATS).map((chat) => ({
  ...JSON.parse(String(render(VARIABLES, chat).text)),
  ...chat[1]?.variables,
}));
const names = readdirSync(folder).filter((name) => name.endsWith('.jinja'));
const templates = names.map((name) => readFileSync(join(folder, name), 'utf8'));
const script = fileURLToPath(new URL('render.py', import.meta.url));
const output = execFileSync(python, [script], { input: JSON.stringify({ templates, chats }), maxBuffer: 1 << 30 });
const expected: (string | null)[][] = JSON.parse(String(output));

const counts = { templates: names.length, sameText: 0, refusedByBoth: 0, refusedOnlyThere: 0, different: 0 };
for (const [index, source] of templates.entries()) {
  for (const [at, [chatName, chat]] of Object.entries(CHATS).entries()) {
    const [{ text, problem }, wanted] = [render(source, chat), expected[index][at]];
    if (text === wanted) {
      counts[text === null ? 'refusedByBoth' : 'sameText']++;
      continue;
    }
    if (wanted === null) {
      counts.refusedOnlyThere++;
      continue;
    }
    counts.different++;
    process.exitCode = 1;
    const same = Math.max(0, (text ?? '').split('').findIndex((char, place) => char !== wanted?.[place]) - 20);
    const [ours, theirs] = [text, wanted].map((each) => JSON.stringify(each?.slice(same, same + 80) ?? null));
    console.log(`${names[index]}, ${chatName}: ${problem ?? ours}, and not ${theirs}`);
  }
}
console.log(counts);
