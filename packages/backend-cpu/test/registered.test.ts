import { readFileSync } from 'node:fs';
import { cpu } from '@tokenstep/backend-cpu';
import { registerArchitecture } from '@tokenstep/models';
import { test } from 'vitest';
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
