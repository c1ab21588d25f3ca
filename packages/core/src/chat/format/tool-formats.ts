import type { ToolSyntax } from './tool-syntax';

/**
 * The name of a built-in {@link ToolSyntax}. `'generic'` is for a model whose chat template knows no tools: the prompt
 * then describes the tools and the syntax, which is that of `'qwen-json'`.
 */
export type ToolFormat =
  | 'generic'
  | 'qwen-json'
  | 'qwen-xml'
  | 'llama-json'
  | 'mistral'
  | 'mistral-id'
  | 'mistral-json'
  | 'gpt-oss'
  | 'deepseek-r1'
  | 'deepseek-v3.1'
  | 'deepseek-v3.2'
  | 'deepseek-v4'
  | 'glm-4.5'
  | 'glm-4.7'
  | 'kimi-k2'
  | 'kimi-k3'
  | 'gemma'
  | 'granite'
  | 'lfm2'
  | 'apertus'
  | 'apriel'
  | 'command-r'
  | 'command-r-plus'
  | 'functionary'
  | 'gigachat'
  | 'hunyuan'
  | 'k2-horizon'
  | 'minicpm'
  | 'minimax-m1'
  | 'minimax-m2'
  | 'muse'
  | 'nemotron'
  | 'seed'
  | 'solar';

const JSON_CALL = '{"name": "$name", "arguments": $arguments}';
const LLAMA_CALL = '{"name": "$name", "parameters": $arguments}';

const HERMES: ToolSyntax = {
  call: `<tool_call>\n${JSON_CALL}\n</tool_call>`,
  otherCalls: [`<tool_call>\n${LLAMA_CALL}\n</tool_call>`],
  separator: '\n',
};

/** Calls that are the items of one JSON array. */
function jsonList(before: string, after = ''): ToolSyntax {
  const otherCalls = ['{"name": "$name", "arguments": $arguments, "id": "$id"}'];
  return { start: `${before}[`, call: JSON_CALL, otherCalls, separator: ', ', end: `]${after}` };
}

/** DeepSeek's markup, whose two versions differ in the tag around all the calls. */
function dsml(tag: string): ToolSyntax {
  return {
    start: `<｜DSML｜${tag}>\n`,
    call: '<｜DSML｜invoke name="$name">\n$arguments</｜DSML｜invoke>',
    arguments: { parameter: '<｜DSML｜parameter name="$key" string="$isString">$value</｜DSML｜parameter>\n' },
    separator: '\n',
    end: `\n</｜DSML｜${tag}>`,
  };
}

/** The syntax of each built-in {@link ToolFormat}, as the family's chat template writes it. */
export const TOOL_FORMATS: Readonly<Record<ToolFormat, ToolSyntax>> = {
  'qwen-json': HERMES,
  generic: HERMES,
  'qwen-xml': {
    call: '<tool_call>\n<function=$name>\n$arguments</function>\n</tool_call>',
    arguments: { parameter: '<parameter=$key>\n$value\n</parameter>\n' },
    separator: '\n',
  },
  'llama-json': {
    call: LLAMA_CALL,
    otherCalls: [JSON_CALL, `<|python_tag|>${LLAMA_CALL}`],
    separator: '; ',
    parallel: false,
    unmarked: true,
  },
  mistral: { call: '[TOOL_CALLS]$name[ARGS]$arguments' },
  'mistral-id': { call: '[TOOL_CALLS]$name[CALL_ID]$id[ARGS]$arguments' },
  'mistral-json': jsonList('[TOOL_CALLS]'),
  // The model names the tool after the channel, and its template before.
  'gpt-oss': {
    call: '<|channel|>commentary to=functions.$name <|constrain|>json<|message|>$arguments',
    otherCalls: [
      '<|channel|>commentary to=functions.$name json<|message|>$arguments',
      '<|channel|>commentary to=functions.$name<|message|>$arguments',
      '<|channel|>analysis to=functions.$name <|constrain|>json<|message|>$arguments',
      ' to=functions.$name<|channel|>commentary json<|message|>$arguments',
      ' to=functions.$name<|channel|>commentary <|constrain|>json<|message|>$arguments',
    ],
    separator: '<|end|><|start|>assistant',
    parallel: false,
  },
  'deepseek-r1': {
    start: '<｜tool▁calls▁begin｜>',
    call: '<｜tool▁call▁begin｜>function<｜tool▁sep｜>$name\n```json\n$arguments\n```<｜tool▁call▁end｜>',
    separator: '\n',
    end: '<｜tool▁calls▁end｜>',
  },
  'deepseek-v3.1': {
    start: '<｜tool▁calls▁begin｜>',
    call: '<｜tool▁call▁begin｜>$name<｜tool▁sep｜>$arguments<｜tool▁call▁end｜>',
    end: '<｜tool▁calls▁end｜>',
  },
  'deepseek-v3.2': dsml('function_calls'),
  'deepseek-v4': dsml('tool_calls'),
  'glm-4.5': {
    call: '<tool_call>$name\n$arguments</tool_call>',
    arguments: { parameter: '<arg_key>$key</arg_key>\n<arg_value>$value</arg_value>\n' },
    separator: '\n',
  },
  'glm-4.7': {
    call: '<tool_call>$name$arguments</tool_call>',
    arguments: { parameter: '<arg_key>$key</arg_key><arg_value>$value</arg_value>' },
  },
  'kimi-k2': {
    start: '<|tool_calls_section_begin|>',
    call: '<|tool_call_begin|>functions.$name:$index<|tool_call_argument_begin|>$arguments<|tool_call_end|>',
    end: '<|tool_calls_section_end|>',
    id: 'functions.$name:$index',
  },
  'kimi-k3': {
    start: '<|open|>tools<|sep|>',
    call: '<|open|>call tool="$name" index="$index"<|sep|>$arguments<|close|>call<|sep|>',
    arguments: { parameter: '<|open|>argument key="$key" type="$type"<|sep|>$value<|close|>argument<|sep|>' },
    end: '<|close|>tools<|sep|><|close|>message<|sep|>',
  },
  gemma: { call: '<|tool_call>call:$name{$arguments}<tool_call|>', arguments: 'gemma' },
  granite: jsonList('<|tool_call|>'),
  lfm2: {
    start: '<|tool_call_start|>[',
    call: '$name($arguments)',
    arguments: 'python',
    separator: ', ',
    end: ']<|tool_call_end|>',
  },
  apertus: { start: '<|tools_prefix|>[', call: '{"$name": $arguments}', separator: ', ', end: ']<|tools_suffix|>' },
  apriel: jsonList('<tool_calls>', '</tool_calls>'),
  'command-r': {
    start: '<|START_ACTION|>[\n',
    call: '    {"tool_call_id": "$index", "tool_name": "$name", "parameters": $arguments}',
    separator: ',\n',
    end: '\n]<|END_ACTION|>',
  },
  'command-r-plus': {
    start: 'Action:\n```json\n[\n',
    call: '    {\n        "tool_name": "$name",\n        "parameters": $arguments\n    }',
    separator: ',\n',
    end: '\n]```',
  },
  functionary: { call: '<function=$name>$arguments</function>' },
  gigachat: {
    call: `<|function_call|>${JSON_CALL}`,
    otherCalls: [`<|message_sep|>\n\nfunction call<|role_sep|>\n${JSON_CALL}`],
    parallel: false,
  },
  hunyuan: {
    start: '<tool_calls:opensource>\n',
    call: '<tool_call:opensource>$name<tool_sep:opensource>\n$arguments</tool_call:opensource>',
    arguments: {
      parameter: '<arg_key:opensource>$key</arg_key:opensource>\n<arg_value:opensource>$value</arg_value:opensource>\n',
    },
    separator: '\n',
    end: '\n</tool_calls:opensource>',
  },
  'k2-horizon': {
    start: '<ifm|tool_calls>\n',
    call: '<ifm|tool_call>$name\n$arguments</ifm|tool_call>',
    arguments: { parameter: '<ifm|arg_key>$key</ifm|arg_key>\n<ifm|arg_value>$value</ifm|arg_value>\n' },
    separator: '\n',
    end: '\n</ifm|tool_calls>',
  },
  minicpm: {
    call: '<function name="$name">$arguments</function>',
    arguments: { parameter: '<param name="$key">$value</param>', quotes: ['<![CDATA[', ']]>'] },
    separator: '\n',
  },
  'minimax-m1': { start: '<tool_calls>\n', call: JSON_CALL, separator: '\n', end: '\n</tool_calls>' },
  'minimax-m2': {
    start: '<minimax:tool_call>\n',
    call: '<invoke name="$name">\n$arguments</invoke>',
    arguments: { parameter: '<parameter name="$key">$value</parameter>\n' },
    separator: '\n',
    end: '\n</minimax:tool_call>',
  },
  muse: {
    call: ' to=$name<|message|><atem:function_calls>\n<atem:invoke name="$name">\n$arguments</atem:invoke>\n</atem:function_calls>',
    arguments: { parameter: '<atem:parameter name="$key">$value</atem:parameter>\n' },
    separator: '<|eom|><|start|>assistant',
    unmarked: true,
  },
  nemotron: jsonList('<TOOLCALL>', '</TOOLCALL>'),
  seed: {
    call: '<seed:tool_call>\n<function=$name>\n$arguments</function>\n</seed:tool_call>',
    arguments: { parameter: '<parameter=$key>$value</parameter>\n' },
    separator: '\n',
  },
  solar: {
    start: '<|tool_calls|>',
    call: '<|tool_call:begin|>$id<|tool_call:name|>$name<|tool_call:args|>$arguments<|tool_call:end|>',
  },
};
