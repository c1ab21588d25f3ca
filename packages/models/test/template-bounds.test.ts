import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { ChatTemplate } from '../src/jinja/template';

const render = (source: string, messages: object[] = [{ role: 'user', content: 'Hi' }]) =>
  new ChatTemplate(source).render({ messages }, new Date(0));

const grown = (start: string, times: number, next: string) =>
  `{% set n = namespace(v=${start}) %}{% for _ in range(${times}) %}{% set n.v = ${next} %}{% endfor %}`;
/** Half a million characters, and 2^60 leaves in 60 lists. */
const [TEXT, TREE] = [grown("'a\\n'", 18, 'n.v ~ n.v'), grown('[1]', 60, '[n.v, n.v]')];
const loops = (body: string) =>
  `{% set r = range(100000) %}{% for a in r %}{% for b in r %}${body}{% endfor %}{% endfor %}`;
const names = Array.from({ length: 65 }, (_, index) => `a${index}`).join();

test.each([
  ['loops in loops', loops(''), 'steps'],
  ['loops that print', loops('text'.repeat(99)), 'longer than'],
  ['loops that drop what they print', TEXT + loops('{% set x %}{{ n.v }}{% endset %}'), 'steps'],
  ['a macro that calls itself', '{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}', '512 deep'],
  ['or does so twice', '{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}', 'steps'],
  ['a text that doubles', grown("'a'", 60, 'n.v + n.v'), 'longer than'],
  ['many long texts, kept', `${TEXT}{% set t = n.v %}${grown('[]', 999, "[n.v, (t ~ 'b') | upper]")}`, 'steps'],
  ['a block that doubles', `{% set a = 'a' %}${'{% set a %}{{ a }}{{ a }}{% endset %}'.repeat(60)}`, 'longer than'],
  ['a list that doubles', grown('[1]', 60, 'n.v + n.v'), /longer than|steps/],
  ['a tree, printed', `${TREE}{{ n }}`, 'steps'],
  ['a tree, as JSON', `${TREE}{{ n.v | tojson | length }}`, 'steps'],
  ['a tree, joined to a text', `${TREE}{% set a = n.v ~ '' %}`, 'steps'],
  ['a tree, compared with its twin', `${TREE}{% set t = n.v %}${TREE}{{ n.v == t }}`, 'steps'],
  ['a tree, sorted', `${TREE}{% set t = n.v %}${TREE}{{ [n.v, t] | sort }}`, 'steps'],
  ['a tree, as an argument', `${TREE}{{ 'a' | join(n.v) }}`, 'steps'],
  ['a tree, as a range', `${TREE}{{ range(n.v) }}`, 'must be an int'],
  ['a tree, as an exception', `${TREE}{{ raise_exception(n.v) }}`, 'steps'],
  [
    'a tree that an argument plants',
    `${TREE}{% set o = namespace() %}{% macro m() %}{% set o.v = n.v %}{% endmacro %}{{ [o] | join(m()) }}`,
    'steps',
  ],
  ['a value that holds itself', '{% set n = namespace() %}{% set n.v = n %}{{ n }}', '512 deep'],
  ['join', `${TEXT}{{ range(900) | join(n.v) | length }}`, 'steps'],
  ['replace', `${TEXT}{{ n.v | replace(*['a', n.v]) }}`, 'steps'],
  ['replace, kept in a variable', `${TEXT}{% set f = n.v['rep' ~ 'lace'] %}{{ f('', n.v) }}`, 'steps'],
  ['indent', '{% filter indent(400000000, true) %}a{% endfilter %}', 'steps'],
  ["JSON's indent", '{{ messages | tojson(indent=100000000) }}', 'steps'],
  ['a text, repeated', "{{ 'a' * 10 ** 9 }}", 'steps'],
  ['a list, repeated', '{{ [1] * 10 ** 9 }}', 'steps'],
  ['a wide field', "{{ '%999999999s' % 1 }}", 'steps'],
  ['a wide field in braces', "{{ '{:999999999}'.format(1) }}", 'steps'],
  ['a power', '{{ 9 ** (9 ** 9) }}', 'too large'],
  ['a slow search', "{{ ('b' ~ 'a' * 400000) in 'a' * 900000 }}", 'steps'],
  ['a slow search from the right', "{{ ('a' * 900000).rfind('a' * 400000 ~ 'b') }}", 'steps'],
  ['a long range', '{{ range(100001) }}', '100000 items'],
  ['many parameters', `{% macro m(${names}) %}{% endmacro %}`, '64 variables'],
  ['a long source', ' '.repeat(2 ** 18 + 1), '262144 characters'],
  ['a deep source', `{{ ${'('.repeat(100_000)} }}`, 'stack'],
])('%s is stopped', (_, source, message) => expectError(() => render(source), 'CHAT_TEMPLATE', message));

test('nothing leads to JavaScript', async () => {
  for (const owner of ['messages', 'messages[0]', "''", '(1)', 'range', 'namespace()', "''.upper"]) {
    for (const key of ['constructor', '__proto__', 'prototype', '__class__', 'call', 'value', 'builtins'])
      expect(render(`{{ ${owner}.${key} is defined }} {{ ${owner}['${key}'] is defined }}`)).toBe('False False');
    await expectError(() => render(`{{ ${owner}.constructor.constructor('return 1')() }}`), 'CHAT_TEMPLATE');
  }
  expect(render('{{ process }}{{ globalThis }}{{ require }}{{ constructor }}{{ __proto__ }}')).toBe('');
  render("{% set n = namespace() %}{% set n.__proto__ = {'planted': 1} %}{% set o = {'__proto__': {'planted': 1}} %}");
  expect({}).not.toHaveProperty('planted');
});

test('the bounds grow with the chat, so a long one renders even if the template looks ahead or gathers it', () => {
  const messages = Array.from({ length: 400 }, () => ({ role: 'user', content: 'a'.repeat(10_000) }));
  const source = `{% for m in messages %}{% for later in messages[loop.index:] if later.role == 'tool' %}{% endfor %}
{{- m.content.replace('b', '').split('c')[-1] | trim }}{% endfor %}`;
  const gathering =
    "{% set n = namespace(v='') %}{% for m in messages %}{% set n.v = n.v ~ m.content ~ '' %}{% endfor %}";
  for (const template of [source, `${gathering}{{ n.v }}`]) expect(render(template, messages)).toHaveLength(4e6);
});
