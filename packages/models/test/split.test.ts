import { copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { splitGguf, tinyGguf } from '../../../test/support/gguf';
import { scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

async function writeParts(architecture = 'llama') {
  const folder = scratchFolder();
  return Object.entries(splitGguf(await tinyGguf(architecture), 'a $& b', 3)).map(([name, bytes]) => {
    writeFileSync(join(folder, name), bytes);
    return join(folder, name);
  });
}

test('any part of a split file loads the whole model', async () => {
  await using whole = await cpu().load(fixture('tiny/llama.gguf'));
  for (const path of await writeParts()) {
    await using model = await cpu().load(path);
    expect(model.info).toEqual(whole.info);
  }
});

test('a part that is missing, misplaced, foreign or renamed is named', async () => {
  const [first, second, third] = await writeParts();
  copyFileSync((await writeParts('qwen2'))[1], second);
  await expectError(openModel(first), 'INVALID_MODEL', 'do not belong together');
  copyFileSync(third, second);
  await expectError(openModel(first), 'INVALID_MODEL', /00002-of-00003\.gguf is not part 2 of 3/);
  rmSync(second);
  await expectError(openModel(first), 'MODEL_NOT_FOUND', '00002-of-00003.gguf is missing');
  const renamed = scratchFile('model.gguf', '');
  copyFileSync(first, renamed);
  await expectError(openModel(renamed), 'UNSUPPORTED_MODEL', 'ends in -00001-of-00003.gguf');
});
