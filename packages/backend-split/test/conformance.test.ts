import { remote, serveStage, split } from '@tokenstep/backend-split';
import { conformanceSuite } from '@tokenstep/core/testing';
import { afterAll, describe, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import { oneThread } from './stages';

const CASES = [
  ['tiny/llama', { quantize: 'q8_0' }],
  ['tiny/gemma3', {}],
  ['tiny/qwen35', { mtp: true }],
  ['tiny/qwen4moe', {}],
  ['tiny/bdh', {}],
  ['retrieval/bert', {}],
] as const;

describe.each(CASES)('%s on a local and a remote stage', async (name, options) => {
  const server = await serveStage(oneThread(), fixture(name), { port: 0 });
  afterAll(() => server.close());
  const load = () => split([oneThread(), remote(server.address)]).load(fixture(name), options);
  for (const check of conformanceSuite(load)) test(check.name, check.run);
});
