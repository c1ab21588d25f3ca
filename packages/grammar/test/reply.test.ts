import { cpu } from '@tokenstep/backend-cpu';
import { createReplyParser, detectReplyFormat, TOOL_FORMATS } from '@tokenstep/core';
import { decodeTokens, resolveFormat, tagsOf } from '@tokenstep/core/authoring';
import type { ChatOptions, Model, ReplyFormat, Tokenizer, ToolFormat } from '@tokenstep/core';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { compileGrammar, compileReplyGrammar, type ReplyGrammarOptions } from '../src';
import { object, SCHEMAS, validator } from './schemas';
import { accepts, allowed, bytes, walk } from './walk';

const FORMATS = Object.keys(TOOL_FORMATS) as ToolFormat[];
/** One for each way to write arguments. */
const NOTATIONS = ['qwen-json', 'qwen-xml', 'deepseek-v4', 'minicpm', 'lfm2', 'gemma'] as const;

const parameters = object(
  {
    city: { type: 'string' },
    code: { type: ['string', 'null'], maxLength: 3 },
    days: { anyOf: [{ type: 'integer', minimum: 10 }, { enum: ['all', '1'] }] },
    near: { type: 'array', items: { type: 'string' }, maxItems: 1 },
  },
  { required: ['city'] },
);
const tools = [{ name: 'weather', parameters }, { name: 'time' }];

/** Bytes, and then special tokens: the markers, and one that is none. */
const SPECIAL = ['<think>', '</think>', '<tool_call>', '</tool_call>', '<|python_tag|>', '<|other|>'];
const tokenizer: Tokenizer = {
  ...bytes.tokenizer,
  decode: (tokens, options) => decodeTokens(tokenizer, tokens, options),
  tokenBytes: (token, options) =>
    token < 257
      ? bytes.tokenizer.tokenBytes(token, options)
      : Buffer.from(options?.skipSpecial ? '' : SPECIAL[token - 257]),
};
const marking = { tokenizer, info: { ...bytes.info, vocabSize: 257 + SPECIAL.length } } as Model;

async function replies(options: ReplyGrammarOptions, count: number) {
  using grammar = await compileReplyGrammar(marking, options);
  const endings = resolveFormat(options.format).literals.flatMap(tagsOf);
  return Array.from({ length: count }, (_, seed) =>
    walk(marking, grammar, seed, options.tools, { endings, longest: 50_000 }),
  ).map((tokens) => {
    if (!tokens) throw new Error('A walk did not finish');
    const parser = createReplyParser(tokenizer, options);
    parser.push(tokens);
    parser.flush();
    return parser.reply;
  });
}

describe.each(FORMATS)('%s', (toolFormat) => {
  const format: ReplyFormat = { toolFormat, thinking: 'optional' };

  test('a required call parses, and its arguments validate', async () => {
    const made = await replies({ format, tools, toolChoice: 'required' }, 30);
    for (const { text, calls } of made) {
      expect([text, calls.length > 0]).toEqual(['', true]);
      for (const call of calls) {
        if (call.name === 'time') expect(call.arguments).toEqual({});
        else expect(validator(parameters)(call.arguments), call.argumentsText).toBe(true);
      }
    }
    expect(made.some(({ thinking }) => thinking !== '')).toBe(true);
    expect(made.some(({ calls }) => calls.length > 1)).toBe(TOOL_FORMATS[toolFormat].parallel ?? true);
  });

  test('a named tool is called once, after the thinking that the prompt opened', async () => {
    const options = { format: { toolFormat, thinking: 'open' }, tools, toolChoice: { name: 'time' } } as const;
    for (const { calls } of await replies(options, 6)) expect(calls).toMatchObject([{ name: 'time' }]);
  });

  test('with a schema and a free choice, there is an answer that fits or one call', async () => {
    const options = { format, tools, schema: { const: 7 }, parallelCalls: false };
    const kinds = (await replies(options, 20)).map(({ text, calls }) => `${text} ${calls.length}`);
    expect(new Set(kinds)).toEqual(new Set(['7 0', ' 1']));
  });
});

describe.each(Object.keys(TOOL_TEMPLATES) as (keyof typeof TOOL_TEMPLATES)[])('%s', (toolFormat) => {
  test('what its template writes is detected, allowed and read back', async () => {
    await using model = await cpu({ threads: 1 }).load(fixture('tiny/llama.gguf'), {
      chatTemplate: TOOL_TEMPLATES[toolFormat],
    });
    const thinks = toolFormat === 'qwen-xml';
    const question = { role: 'user', content: '<think>' };
    const promptOf = (options: ChatOptions) => model.tokenizer.encodeChat([question], { tools, ...options });
    const prompt = promptOf({});
    const detected = detectReplyFormat(model.tokenizer, prompt);
    // This vocabulary has tokens for thinking.
    expect(detected).toEqual({ toolFormat, thinking: thinks ? 'open' : 'optional' });
    expect(detectReplyFormat(model.tokenizer, promptOf({ variables: { enable_thinking: false } })).thinking).toBe(
      thinks ? 'none' : 'optional',
    );

    const call = { name: 'weather', arguments: { city: '1 "a"\n</b> </parameter>', days: 12 } };
    const answer = { role: 'assistant', content: '', thinking: 'Hm.', toolCalls: [call] };
    const whole = model.tokenizer.decode(
      model.tokenizer.encodeChat([question, answer], { tools, addGenerationPrompt: false }),
    );
    const text = whole.slice(model.tokenizer.decode(prompt).length, whole.lastIndexOf('<|im_end|>'));
    using grammar = await compileReplyGrammar(bytes, { format: detected, tools });
    expect([text, text.replace('12', '2')].map((each) => accepts(grammar, each))).toEqual([true, false]);
    expect(accepts(grammar, `${thinks ? '</think>' : ''}Any <b>text</b>.`)).toBe(true);
    using none = await compileReplyGrammar(bytes, { format: detected, tools, toolChoice: 'none' });
    expect([text, `${thinks ? '</think>' : ''}No.`].map((each) => accepts(none, each))).toEqual([false, true]);
    const parser = createReplyParser(model.tokenizer, { format: detected, tools });
    parser.push(model.tokenizer.encode(text, { bos: false }));
    expect(parser.reply).toMatchObject({ thinking: thinks ? 'Hm.' : '', text: '', calls: [call] });
  });
});

test.each(NOTATIONS.slice(1))('every kind of value survives being an argument in %s', async (toolFormat) => {
  const format: ReplyFormat = { toolFormat, thinking: 'none' };
  for (const [value] of SCHEMAS.filter(([schema]) => !JSON.stringify(schema).includes('$ref'))) {
    const schema = { ...('$schema' in value && { $schema: value.$schema }), ...object({ value }) };
    const options = { format, tools: [{ name: 'f', parameters: schema }], toolChoice: { name: 'f' } };
    for (const { calls } of await replies(options, 3)) {
      expect(validator(schema)(calls[0].arguments), `${JSON.stringify(value)} ${calls[0].argumentsText}`).toBe(true);
    }
  }
});

test('a special token is allowed only as a marker of a reply', async () => {
  const specials = (mask: number[]) => mask.filter((token) => token > 256).map((token) => SPECIAL[token - 257]);
  using reply = await compileReplyGrammar(marking, {
    format: { toolFormat: 'qwen-json', thinking: 'optional' },
    tools,
    toolChoice: 'required',
  });
  expect(specials(allowed(marking, reply, []))).toEqual(['<think>', '<tool_call>']);
  using text = await compileGrammar(marking, { regex: '.*' });
  expect(specials(allowed(marking, text, []))).toEqual([]);
});

test('a template without tools has the generic format, and no template has none', async () => {
  expect(detectReplyFormat(bytes.tokenizer, [])).toEqual({ toolFormat: 'generic', thinking: 'none' });
  await using model = await cpu({ threads: 1 }).load(
    editedFolder('gpt2', { 'tokenizer_config.json': { chat_template: undefined } }),
  );
  expect(model.tokenizer.hasChatTemplate).toBe(false);
  expect(detectReplyFormat(model.tokenizer, []).toolFormat).toBeUndefined();
});

test('a choice that cannot be met is refused', async () => {
  const format: ReplyFormat = { toolFormat: 'qwen-json', thinking: 'none' };
  const fails = (options: Partial<ReplyGrammarOptions>, message: string) =>
    expectError(compileReplyGrammar(bytes, { format, tools, ...options }), 'INVALID_ARGUMENT', message);
  await fails({ toolChoice: { name: 'other' } }, "'other'");
  await fails({ tools: [], toolChoice: 'required' }, 'tools.length');
  await fails({ tools: [{ name: 'a>b' }] }, 'tools[0].name');
  await fails({ format: { thinking: 'none' } }, 'toolFormat');
  const odd = [{ name: 'f', parameters: object({ a: { contains: {} } }) }];
  await expectError(
    compileReplyGrammar(bytes, { format, tools: odd }),
    'UNSUPPORTED_SCHEMA',
    'contains at f#/properties/a',
  );
});

describe.each(NOTATIONS)('a tool that is not strict, in %s', (toolFormat) => {
  const callsOf = async (parameters: Record<string, unknown>) => {
    const format: ReplyFormat = { toolFormat, thinking: 'none' };
    const tools = [{ name: 'f', parameters, strict: false }];
    return (await replies({ format, tools, toolChoice: { name: 'f' } }, 8)).map(({ calls }) => calls[0].arguments);
  };

  test('keeps every keyword that can be enforced', async () => {
    const enforced = {
      a: { type: 'array', items: { type: 'integer' }, maxItems: 2 },
      b: { type: 'string', maxLength: 2 },
    };
    const given = { a: { ...enforced.a, uniqueItems: true, contains: {} }, b: { ...enforced.b, pattern: '(a)\\1' } };
    for (const call of await callsOf(object(given))) expect(validator(object(enforced))(call)).toBe(true);
  });

  test.each([
    { type: 'text' },
    { $ref: '#/none' },
    { type: 'string' },
    { allOf: Array(30).fill({ anyOf: [{ minimum: 0 }, { maximum: 9 }] }) },
  ])('takes any object for a schema that is of no use: %#', async (parameters) => {
    for (const call of await callsOf(parameters)) expect(call).toBeTypeOf('object');
  });
});

test('an unquoted parameter may be as long as its schema says, and null where OpenAPI allows it', async () => {
  const format: ReplyFormat = { toolFormat: 'qwen-xml', thinking: 'none' };
  const tools = [{ name: 'f', parameters: object({ a: { type: 'string', maxLength: 2000, nullable: true } }) }];
  using grammar = await compileReplyGrammar(bytes, { format, tools, toolChoice: 'required' });
  const call = (value: string) =>
    `<tool_call>\n<function=f>\n<parameter=a>\n${value}\n</parameter>\n</function>\n</tool_call>`;
  const values = ['a\n<b>'.repeat(400), `${'a\n<b>'.repeat(400)}c`, 'a\n</parameter>'];
  expect(values.map((value) => grammar.accepts(call(value)))).toEqual([true, false, false]);
  const parser = createReplyParser(tokenizer, { format, tools });
  parser.push([...Buffer.from(call('null'))]);
  expect(parser.reply.calls[0].arguments).toEqual({ a: null });
});
