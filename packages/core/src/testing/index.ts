/**
 * A scripted backend for testing code that uses models, and the conformance suite for testing backends.
 *
 * @example
 * ```ts
 * import { generate } from '@tokenstep/core';
 * import { conformanceSuite, reply, scriptedBackend } from '@tokenstep/core/testing';
 *
 * const model = await scriptedBackend({ script: reply('Paris.') }).load('any');
 * const { text } = await generate(model, { messages: [{ role: 'user', content: 'Capital of France?' }] });
 * console.log(text); // Paris.
 *
 * for (const { run } of conformanceSuite(() => scriptedBackend().load('any'))) await run();
 * ```
 *
 * @module @tokenstep/core/testing
 */
export { STOP_TOKEN } from './byte-tokenizer';
export { conformanceSuite, type ConformanceCheck } from './conformance';
export { reply, scriptedBackend } from './scripted-backend';
export type { Script, ScriptedOptions } from './scripted-options';
