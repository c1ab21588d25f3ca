/**
 * OpenAI's and Anthropic's routes as a fetch handler, to mount in a server that you have or to `listen` on its own.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { createHandler, listen } from '@tokenstep/server';
 *
 * const smol = await cpu().load('hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
 * const server = await listen(createHandler({ models: { smol } }), { port: 8080 });
 * console.log(`${server.url}/v1`);
 * ```
 *
 * @module @tokenstep/server
 */
export type { Configure, RequestContext, RequestSettings } from './configure';
export { createHandler, type Handler, type HandlerOptions } from './handler';
export type { Limits } from './limits';
export { listen, type ListenOptions, type RunningServer } from './node/listen';
export { toNodeListener, type NodeListener } from './node/listener';
