import { readFileSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import { attention, feedForward, registerArchitecture, Transformer, type Operations } from '@tokenstep/models/kit';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { expectReference } from '../../../test/support/references';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

test('the architecture that the docs add matches transformers', async () => {
  const unknown = editedFolder('smollm3', { 'config.json': { model_type: 'other' } });
  await expectError(cpu().load(unknown), 'UNSUPPORTED_MODEL', /'other'.*registerArchitecture/);
  registerArchitecture('smollm3', () => {
    throw new Error('The example did not replace this.');
  });

  const page = readFileSync(new URL('../../../docs/add-architecture.md', import.meta.url), 'utf8');
  await import(scratchFile('smollm3.ts', page.split('```ts\n')[1].split('```')[0]));
  for (const name of ['smollm3', 'smollm3.gguf']) {
    await using model = await cpu().load(fixture(`tiny/${name}`));
    await expectReference(model, 'tiny/smollm3.expected.json', 0.003);
  }
});

test('a fingerprint does not depend on how the plan is written', async () => {
  // Qwen3 again, with its products in the opposite order and another name for a buffer.
  const rewritten = (operation: Operations[number]) => {
    if (operation.op === 'attention') return { ...operation, output: 'result' };
    if (operation.op !== 'matmul') return operation;
    const input = operation.input === 'attended' ? 'result' : operation.input;
    return { products: operation.products.toReversed(), input, op: operation.op };
  };
  await using usual = await cpu().load(fixture('tiny/qwen3'));
  registerArchitecture('qwen3', (checkpoint) =>
    new Transformer(checkpoint).blueprint((layer) =>
      layer.preNorm(attention(layer, { headNorms: true }).map(rewritten), feedForward(layer)),
    ),
  );
  await using other = await cpu().load(fixture('tiny/qwen3'));
  expect(other.info.formerFingerprints).not.toEqual(usual.info.formerFingerprints);
  expect(other.info.fingerprint).toBe(usual.info.fingerprint);
});
