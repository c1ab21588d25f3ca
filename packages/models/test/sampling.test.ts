import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { expect, test } from 'vitest';
import { editedFolder } from '../../../test/support/scratch';
import { quantizeModel } from '../src';

function folderWith(config: object) {
  const folder = editedFolder('qwen3');
  writeFileSync(join(folder, 'generation_config.json'), JSON.stringify(config));
  return folder;
}

async function infoOf(source: string) {
  await using model = await cpu({ threads: 1 }).load(source);
  return model.info;
}

test.each([
  [
    { do_sample: true, temperature: 0.6, top_k: 20, top_p: 0.95 },
    { temperature: 0.6, topK: 20, topP: 0.95 },
  ],
  [
    { min_p: 0.05, repetition_penalty: 1.05 },
    { minP: 0.05, repeatPenalty: 1.05 },
  ],
  [{ do_sample: false, temperature: 0.6 }, { temperature: 0 }],
  [{ temperature: null, top_k: 0, top_p: '0.9', min_p: 0 }, {}],
])('%j recommends %j, as a folder and as GGUF', async (config, expected) => {
  const folder = folderWith(config);
  const file = join(folder, 'out.gguf');
  await quantizeModel(folder, file, { type: 'q8_0' });
  expect([(await infoOf(folder)).sampling, (await infoOf(file)).sampling]).toEqual([expected, expected]);
});

test('they are no part of the fingerprint, so saved sessions still open', async () => {
  expect((await infoOf(folderWith({ temperature: 0.6 }))).fingerprint).toBe((await infoOf(folderWith({}))).fingerprint);
});
