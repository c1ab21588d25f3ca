// The special tokens that go around a text that is embedded, or around a pair that is scored.
import type { FramedText, Token } from '@tokenstep/core';
import { invalidModel, pastLimit, unsupportedModel } from '../errors';
import { isIndex, type Settings } from '../files/settings';
import { LIMITS } from '../limits';
import { objects, steps } from './steps';

/** A special token or one of the two texts, and the token type that it has. */
type Part = readonly [content: Token | 'first' | 'second', type: number];

export interface Framing {
  readonly single: readonly Part[];
  readonly pair: readonly Part[];
}

export function frame(framing: Framing, first: readonly Token[], second?: readonly Token[]): FramedText {
  const texts = { first, second: second ?? [] };
  const [tokens, types]: number[][] = [[], []];
  for (const [content, type] of second ? framing.pair : framing.single) {
    for (const token of typeof content === 'number' ? [content] : texts[content]) {
      tokens.push(token);
      types.push(type);
    }
  }
  return { tokens, types };
}

/** The special token in front of a text, if there is one. */
export function openingToken({ single: [[content]] }: Framing): Token | undefined {
  return typeof content === 'number' ? content : undefined;
}

/** `[CLS] A [SEP] B [SEP]`, where the second text has type 1. */
export function bertFraming(cls: Token, separator: Token): Framing {
  const single = ofType(0, cls, 'first', separator);
  return { single, pair: [...single, ...ofType(1, 'second', separator)] };
}

/** `<s> A </s> </s> B </s>`. A decoder may lack either token. */
export function robertaFraming(start?: Token, end?: Token): Framing {
  const single = ofType(0, start, 'first', end);
  return { single, pair: [...single, ...ofType(0, end, 'second', end)] };
}

/** What the post-processor of a tokenizer.json adds, or undefined if it adds nothing. */
export function framingFromJson(json: Settings): Framing | undefined {
  const adding = steps(json, 'post_processor', 'processors').filter((step) => step.get('type') !== 'ByteLevel');
  if (adding.length > 1) throw unsupportedModel(json.path, 'several post-processors', 'use a model with one');
  const step = adding.at(0);
  if (!step) return undefined;
  step.allowOnly('type', 'TemplateProcessing', 'BertProcessing', 'RobertaProcessing');
  if (step.get('type') === 'TemplateProcessing')
    return { single: readTemplate(step, 'single', ['first']), pair: readTemplate(step, 'pair', ['first', 'second']) };

  // Each of these is its spelling and then its token.
  const [cls, separator] = ['cls', 'sep'].map((key) => [step.get(key)].flat().find(isIndex));
  if (cls === undefined || separator === undefined) throw invalidModel(json.path, 'has no cls and sep tokens');
  return step.get('type') === 'BertProcessing' ? bertFraming(cls, separator) : robertaFraming(cls, separator);
}

function readTemplate(step: Settings, key: string, texts: readonly string[]): Part[] {
  const parts: Part[] = [];
  for (const item of objects(step, key)) {
    const part = item.section(item.has('Sequence') ? 'Sequence' : 'SpecialToken');
    const [name, type] = [part.text('id'), part.get('type_id') ?? 0];
    if (!isIndex(type)) throw invalidModel(step.path, 'has a type_id that is not a whole number');
    if (item.has('Sequence')) parts.push([name === 'A' ? 'first' : 'second', type]);
    else
      for (const token of step.section('special_tokens').section(name).list('ids', isIndex)) parts.push([token, type]);
    if (parts.length > LIMITS.tokenizerSteps) throw pastLimit(step.path, LIMITS.tokenizerSteps, 'tokens around a text');
  }
  const placed = parts.flatMap(([content]) => (typeof content === 'string' ? content : []));
  if (placed.sort().join() === texts.join()) return parts;
  throw invalidModel(step.path, `has a '${key}' template that does not hold each text once`);
}

function ofType(type: number, ...contents: (Part[0] | undefined)[]): Part[] {
  return contents.flatMap((content): Part[] => (content === undefined ? [] : [[content, type]]));
}
