const template = (call: string, thinking = '', opening = '') =>
  `{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}` +
  `{% for message in messages %}<|im_start|>{{ message.role }}{{ '\\n' }}${thinking}{{ message.content }}` +
  `{% for each in message.tool_calls or [] %}{% set call = each.function %}${call}{% endfor %}<|im_end|>\n{% endfor %}` +
  `{% if add_generation_prompt %}<|im_start|>assistant\n${opening}{% endif %}`;

const THINKING = '{% if message.thinking %}<think>\n{{ message.thinking }}\n</think>\n\n{% endif %}';

/** Small chat templates that write calls as each family does. The XML one opens the thinking block, as Qwen3.5's does. */
export const TOOL_TEMPLATES = {
  'qwen-json': template(
    '<tool_call>\n{"name": "{{ call.name }}", "arguments": {{ call.arguments | tojson }}}\n</tool_call>',
  ),
  'qwen-xml': template(
    '<tool_call>\n<function={{ call.name }}>\n{% for key, value in call.arguments | items %}' +
      '<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>\n</tool_call>',
    THINKING,
    '<think>\n{% if enable_thinking is false %}\n</think>\n\n{% endif %}',
  ),
  'llama-json': template('{"name": "{{ call.name }}", "parameters": {{ call.arguments | tojson }}}'),
};

/** Like SmolLM3's, it asks for calls in Qwen's JSON, and leaves the earlier ones out. */
export const FORGETFUL_TEMPLATE = `{% if tools %}Call one as <tool_call>\n{"name": ...}\n</tool_call>{% endif %}${template('')}`;
