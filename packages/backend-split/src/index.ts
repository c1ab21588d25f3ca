/**
 * Runs one model's layers on several devices and machines, with the bits that one would give. If a machine is lost, a
 * generation waits for it and goes on.
 *
 * @example
 * ```ts
 * import { cpu } from '@tokenstep/backend-cpu';
 * import { remote, split } from '@tokenstep/backend-split';
 *
 * const model = await split([cpu(), remote('127.0.0.1:7001')]).load('hf:HuggingFaceTB/SmolLM2-135M-Instruct');
 * console.log(model.stages);
 * await model.dispose();
 * ```
 *
 * @module @tokenstep/backend-split
 */
export { remote, type Remote, type RemoteOptions } from './remote/remote';
export { serveStage, type StageOptions, type StageServer } from './server/serve-stage';
export { split, type SplitBackend, type SplitModel, type SplitOptions, type StageInfo } from './split';
