import { expect, test } from 'vitest';
import { fuzz, mutate, mutateBytes, mutateText, pick, stringify } from '../../../test/support/fuzz';
import { createSampler } from '../../sampler/src';
import { createReplyParser, createSession, generate, restoreSession, TOOL_FORMATS } from '../src';
import { resolveFormat } from '../src/authoring';
import { resolveToolFormat } from '../src/chat/format/reply-format';
import { writeCalls } from '../src/chat/format/write-calls';
import type { ReplyOptions, Tool, ToolFormat } from '../src';
import { scriptedBackend } from '../src/testing';
import { byteTokenizer } from '../src/testing/byte-tokenizer';

test('a saved session', async () => {
  await using model = await scriptedBackend().load('any');
  const options = { maxTokens: 2, sampler: createSampler({ mirostat: { tau: 5 }, seed: 1 }) };
  using first = createSession(model);
  await generate(first, { ...options, prompt: 'Hi' });
  await fuzz({ cases: 500, minAccepted: 0.1 }, async (random) => {
    const text = stringify(mutate(random, first.save(), ['sampler', 'initial', 'current', 'tokens', 'length']));
    const bytes = Buffer.from(`\ufeff${text}`, pick(random, ['utf8', 'utf16le'] as const));
    using session = restoreSession(model, pick(random, [text, JSON.parse(text), bytes, mutateBytes(random, bytes)]));
    using copy = restoreSession(model, session.save());
    expect(copy.tokens).toEqual(session.tokens);
    await generate(session, options);
  });
});

const CALLS = [{ a: [1, '}"'] }, {}].map((given) => ({ id: 'x', name: 'f', arguments: given }));
const ODD_REPLIES: Partial<Record<ToolFormat, string>> = {
  'qwen-json': '<think>a</think> é <tool_call>\n{"name": "f", "arguments": {"a": [1, "}\\""]}}\n</tool_call>',
  'qwen-xml': '</think><tool_call>\n<function=f>\n<parameter=a>\n[1]\n</parameter>\n</function>\n</tool_call>',
  'llama-json': '<|python_tag|>{"parameters": {"a": 1}, "name": "f"}; {"name": "f", "parameters": {}}',
};
const PIECES = [...'{}[]"\\<>,: \n😀', '</parameter>', '<parameter=__proto__>', 'None'];
const parameters = { properties: { a: { anyOf: [{ $ref: '#' }, { type: ['array'], enum: [[1]] }] } }, allOf: [{}] };

function read(pushes: number[][], options: ReplyOptions) {
  const parser = createReplyParser(byteTokenizer, options);
  for (const tokens of pushes) parser.push(tokens);
  parser.flush();
  return parser.reply;
}

test('a reply gives one result however it is cut, and never an error', async () => {
  let parsedCalls = 0;
  const replies = await fuzz({ cases: 1000, minAccepted: 1 }, (random) => {
    const toolFormat = pick(random, Object.keys(random(3) === 0 ? ODD_REPLIES : TOOL_FORMATS) as ToolFormat[]);
    const pieces = [...PIECES, ...resolveFormat({ toolFormat, thinking: 'none' }).literals.filter(Boolean)];
    let text = (ODD_REPLIES[toolFormat] ?? writeCalls(resolveToolFormat(toolFormat), CALLS)).repeat(1 + random(2));
    for (let edits = random(6); edits > 0; edits--) text = mutateText(random, text, pieces);
    const options = {
      format: { toolFormat, thinking: pick(random, ['none', 'optional', 'open'] as const) },
      tools: [{ name: 'f', parameters: mutate(random, parameters, ['$ref', 'oneOf', 'const', '#/allOf/0']) } as Tool],
      stop: random(4) === 0 ? pick(random, pieces) : [],
    };
    const tokens = byteTokenizer.encode(text).map((token) => (random(300) === 0 ? random(257) : token));
    const cut = random(tokens.length + 1);
    expect(() => {
      const reply = read([tokens], options);
      expect(read([tokens.slice(0, cut), [], tokens.slice(cut)], options)).toEqual(reply);
      for (const call of reply.calls.filter((each) => each.arguments)) {
        expect(JSON.parse(call.argumentsText)).toEqual(call.arguments);
        parsedCalls++;
      }
    }).not.toThrow();
  });
  expect(parsedCalls).toBeGreaterThan(replies / 2);
});

const QWEN: ReplyOptions = { format: { toolFormat: 'qwen-json', thinking: 'none' }, tools: [{ name: 'f' }] };

test('a call that nests without end is text', () => {
  const text = `<tool_call>{"arguments": ${stringify({ a: '<deep>' })}, "name": "f"}`;
  expect(read([byteTokenizer.encode(text)], QWEN)).toEqual({ thinking: '', text, calls: [] });
});

// If each were read to the end, this would take minutes.
test('calls that never close are not each read to the end', () => {
  const text = '<tool_call>{\\"'.repeat(10_000);
  expect(read([byteTokenizer.encode(text)], QWEN).text).toBe(text);
});
