/**
 * Constrained decoding: a logits processor that keeps a generation within a JSON Schema, a regular expression, a list
 * of choices or a GBNF grammar.
 *
 * @example
 * ```ts
 * import { generate, type Model } from '@tokenstep/core';
 * import { compileGrammar } from '@tokenstep/grammar';
 * import { createSampler } from '@tokenstep/sampler';
 *
 * async function classify(model: Model, content: string): Promise<'spam' | 'mail'> {
 *   using grammar = await compileGrammar(model, { choices: ['spam', 'mail'] });
 *   const sampler = createSampler({ temperature: 0, processors: [grammar.processor] });
 *   const { text } = await generate(model, { messages: [{ role: 'user', content }], sampler });
 *   return await grammar.parse(text);
 * }
 * ```
 *
 * @module @tokenstep/grammar
 */
export { compileGrammar, compileReplyGrammar, grammarUsage, type Grammar, type GrammarValue } from './compile';
export type { Constraint } from './constraint';
export type { GrammarSource } from './grammar-source';
export type { GrammarTool, ReplyGrammarOptions, ToolChoice } from './reply/reply';
export { applySchema, toJsonSchema, type JsonSchema, type StandardSchema } from './schema/source';
export type { GrammarUsage } from './cache';
