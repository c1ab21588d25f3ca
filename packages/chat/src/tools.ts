import type { Tool } from '@tokenstep/core';
import { bareTool, invalidArgument } from '@tokenstep/core/authoring';
import { toJsonSchema, type GrammarTool } from '@tokenstep/grammar';
import type { ChatRequest } from './request';

/** A tool without its wrapper, and with a JSON Schema. `strict` is as the caller gave it. */
export interface PlainTool extends Tool {
  readonly strict?: boolean;
}

export function readTools(tools: ChatRequest['tools'] = []): PlainTool[] {
  const given: unknown = tools;
  if (!Array.isArray(given)) throw invalidArgument('tools', 'an array', given);
  const names = new Set<string>();
  return tools.map((each, index) => {
    const tool = bareTool(Object(each) as typeof each);
    const { name, description, strict } = tool;
    const parameters = tool.parameters ?? tool.inputSchema;
    if (typeof name !== 'string' || name === '' || names.has(name))
      throw invalidArgument(`tools[${index}].name`, 'a name that no other tool has', name);
    names.add(name);
    if (parameters === undefined) return { name, description, strict };
    const schema = '~standard' in Object(parameters) ? toJsonSchema(parameters) : parameters;
    if (typeof schema !== 'object' || Array.isArray(schema))
      throw invalidArgument(`tools[${index}].parameters`, 'the schema of an object', parameters);
    return { name, description, parameters: schema as Tool['parameters'], strict };
  });
}

/** What a chat template may print of a tool. */
export function promptTool({ name, description, parameters }: PlainTool): Tool {
  return { name, description, parameters };
}

export function grammarTool({ name, parameters, strict }: PlainTool): GrammarTool {
  return strict === false ? { name, parameters: {} } : { name, parameters, strict: strict === true };
}
