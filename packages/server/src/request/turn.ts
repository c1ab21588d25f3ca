// What the three chat routes have in common when they translate a request for `@tokenstep/chat`.
import type { ChatRequest, Thinking } from '@tokenstep/chat';
import type { ToolCall } from '@tokenstep/core';
import { isRecord } from '@tokenstep/core/authoring';
import type * as z from 'zod';
import { invalidValue } from '../api-error';
import type { Limits } from '../limits';
import { checkDepth, checkSchemas } from './checks';
import type { effort, functionFields } from './values';

/** What may be called and answered, in the words of no one route. */
export interface Offer {
  readonly tools: readonly z.output<typeof functionFields>[];
  /** The route's name for the schema of the tool at an index. */
  readonly toolParam: (index: number) => string;
  readonly toolChoice: NonNullable<ChatRequest['toolChoice']>;
  /** The names of the only tools that may be called in this turn. Default: all. */
  readonly allowed?: readonly string[];
  /** The route's name for the answer's schema, and that schema. */
  readonly schema: readonly [string, Record<string, unknown> | undefined];
}

export function readOffer(offer: Offer, limits: Limits): Omit<ChatRequest, 'messages'> {
  const { tools, toolChoice, toolParam } = offer;
  checkSchemas([offer.schema, ...tools.map(({ parameters }, at) => [toolParam(at), parameters] as const)], limits);
  const names = new Set(tools.map(({ name }) => name));
  if (names.size < tools.length) throw invalidValue('tools', 'has two of one name: give each its own');
  const allowed = new Set(offer.allowed ?? names);
  const chosen = typeof toolChoice === 'object' ? [toolChoice.name] : [...allowed];
  if (chosen.some((name) => !names.has(name)) || (toolChoice === 'required' && chosen.length === 0)) {
    throw invalidValue('tool_choice', 'asks for a tool that is not in tools');
  }
  return {
    // `strict: false` only lets a schema through that cannot be wholly enforced. A forced call still keeps to the rest.
    tools: tools
      .filter(({ name }) => allowed.has(name))
      .map(({ name, description, parameters, strict }) => ({
        name,
        description: description ?? undefined,
        parameters: parameters ?? undefined,
        strict: strict ? true : undefined,
      })),
    toolChoice,
    schema: offer.schema[1],
    // A client of these APIs writes the whole prompt itself.
    describeSchema: false,
  };
}

export function thinkingOf(level: z.output<typeof effort> | null | undefined): Thinking | undefined {
  if (!level) return undefined;
  if (level === 'none') return false;
  return { effort: level === 'max' ? 'xhigh' : level };
}

export function readVariables(given: Record<string, unknown> | undefined, limits: Limits): typeof given {
  checkDepth('chat_template_kwargs', given, limits);
  return given;
}

/** A call that was cut off or malformed comes back as it was sent. Templates take only an object, so it gets an empty one. */
export function readArguments(param: string, text: string, limits: Limits): ToolCall['arguments'] {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return {};
  }
  if (!isRecord(value)) return {};
  checkDepth(param, value, limits);
  return value;
}
