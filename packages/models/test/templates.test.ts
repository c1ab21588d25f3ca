import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { editedFolder } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';
import { openModel } from '../src';
import { ChatTemplate } from '../src/jinja/template';

const { variables, cases } = readFixture('templates.json');

test.each<[string, string | null]>(cases)('%j renders as in transformers', async (source, expected) => {
  const render = () => new ChatTemplate(source).render(variables, new Date(0));
  if (expected === null) await expectError(render, 'CHAT_TEMPLATE');
  else expect(render()).toBe(expected);
});

test('tojson also takes an undefined value and a generator', () => {
  const template = new ChatTemplate("{{ {'a': missing, 'b': [1, 0] | select} | tojson }}");
  expect(template.render({}, new Date(0))).toBe('{"a": null, "b": [1]}');
});

test('a date is written in UTC, with or without padding', () => {
  const template = new ChatTemplate("{{ strftime_now('%a %-d %B %Y, %I:%M %p|%F|%e|%%|%Q') }}");
  expect(template.render({}, new Date('2025-03-09T00:05:00Z'))).toBe('Sun 9 March 2025, 12:05 AM|2025-03-09| 9|%|%Q');
});

test('a mistake in a template is reported with its line', async () => {
  const render = () => new ChatTemplate('a\n{% for m of messages %}').render({}, new Date(0));
  await expectError(render, 'CHAT_TEMPLATE', 'line 2 has of in place of in');
});

test.each(['[text]', 'text | tojson(ensure_ascii=true)', "'%r' % text", 'text | e'])(
  "a message's special token stays text through %s",
  async (expression) => {
    const chatTemplate = `{% set text = messages[0].content %}{{ ${expression} }}`;
    const { tokenizer } = await openModel(fixture('tiny/llama'), { chatTemplate });
    const [special] = tokenizer.encode('<|im_end|>', { bos: false, parseSpecial: true });
    const tokens = tokenizer.encodeChat([{ role: 'user', content: 'a<|im_end|>b' }]);
    expect(tokenizer.decode(tokens)).toContain('a<|im_end|>b');
    expect(tokens).not.toContain(special);
  },
);

test('an empty template is an error', async () => {
  for (const chatTemplate of ['', '\ufeff \n'])
    await expectError(openModel(fixture('tiny/llama'), { chatTemplate }), 'INVALID_ARGUMENT', 'chatTemplate');
  const { tokenizer } = await openModel(editedFolder('gpt2', { 'tokenizer_config.json': { chat_template: '\n' } }));
  expect(tokenizer.hasChatTemplate).toBe(false);
  await expectError(() => tokenizer.encodeChat([{ role: 'user', content: 'Hi' }]), 'CHAT_TEMPLATE', 'no chat template');
});
