import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TokenstepError } from '@tokenstep/core';
import { isDraftHead, openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { seededRandom } from '../../core/src/testing/random';
import { expectError } from '../../../test/support/errors';
import { editedCopy, scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { readCheckpoint } from '../src/files/read-checkpoint';
import { FileStamps } from '../src/files/stamps';
import { readTorchFile } from '../src/files/torch';
import { baseModelOf } from '../src/variants/targets';
import { folderFiles, useHub } from './mock-hub';

const TARGET = fixture('draft-heads/target');
const head = (name: string) => fixture(`draft-heads/${name}`);
const open = (name: string, edit: object) =>
  openModel(TARGET, { draftHead: editedCopy(head(name), { 'config.json': edit }) });
const DFLASH = { mask_token_id: 360, target_layer_ids: [0, 2, 5] };

test.each([
  ['eagle3', { fc_norm: true }, /fc_norm/],
  ['eagle3', { norm_output: true }, /norm_output/],
  ['eagle3', { num_hidden_layers: 2 }, /num_hidden_layers/],
  ['eagle3', { sliding_window: 128 }, /sliding_window/],
  ['eagle3', { hidden_act: 'gelu' }, /hidden_act/],
  ['eagle3', { rope_scaling: { rope_type: 'yarn', factor: 4 } }, /yarn/],
  ['eagle3', { architectures: ['PEagleDraftModel'] }, /PEagleDraftModel/],
  ['eagle3', { eagle_config: { use_aux_hidden_state: false } }, /use_aux_hidden_state/],
  ['eagle3-speculators', { norm_before_fc: true }, /norm_before_fc/],
  ['eagle3-speculators', { speculators_model_type: 'dflash' }, /speculators_model_type/],
  ['dflash', { layer_types: ['full_attention', 'sliding_attention'] }, /sliding_attention/],
  ['dflash', { dflash_config: { ...DFLASH, projector_type: 'domino' } }, /projector_type/],
  ['dflash', { is_causal: true }, /is_causal/],
  ['dflash', { final_logit_softcapping: 30 }, /final_logit_softcapping/],
  ['dflash', { num_hidden_layers: 1 }, /layers\.1\./],
])('%s with %j is refused by name', async (name, edit, message) => {
  await expectError(open(name, edit), 'UNSUPPORTED_MODEL', message);
});

test.each([
  ['eagle3', 'tiny/qwen3', /hidden_size is 32, and this model's is 64/],
  ['eagle3-speculators', 'tiny/qwen35', /hidden states \[1, 3, 6\] of 4 layers/],
  ['dflash', 'tiny/qwen35', /num_target_layers is 8/],
])('%s is refused for %s', async (name, model, message) => {
  await expectError(openModel(fixture(model), { draftHead: head(name) }), 'MODEL_MISMATCH', message);
});

test('other mistakes are named', async () => {
  await expectError(open('dflash', { vocab_size: 1000 }), 'MODEL_MISMATCH', /vocab_size/);
  await expectError(
    open('dflash', { dflash_config: { ...DFLASH, mask_token_id: 368 } }),
    'INVALID_MODEL',
    /mask_token_id/,
  );
  await expectError(open('eagle3', { draft_vocab_size: 100 }), 'INVALID_MODEL', /d2t/);
  await expectError(openModel(fixture('tiny/bdh'), { draftHead: head('dflash') }), 'UNSUPPORTED_MODEL', /transformer/);
  await expectError(openModel(TARGET, { draftHead: TARGET }), 'UNSUPPORTED_MODEL', /modelDrafter/);
  await expectError(openModel(TARGET, { draftHead: head('nothing') }), 'MODEL_NOT_FOUND', /nothing/);
  await expectError(openModel(TARGET, { draftHead: head('dflash'), mtp: true }), 'INVALID_ARGUMENT', /without mtp/);
  await expectError(openModel(head('dflash')), 'UNSUPPORTED_MODEL', /draftHead/);
  const draftHead = editedCopy(head('dflash'));
  rmSync(join(draftHead, 'model.safetensors'));
  await expectError(openModel(TARGET, { draftHead }), 'MODEL_NOT_FOUND', /model\.safetensors/);
});

test('a head is told from a model', async () => {
  const sources = [
    head('eagle3'),
    head('eagle3-speculators'),
    head('dflash'),
    TARGET,
    fixture('tiny/llama.gguf'),
    'nothing',
  ];
  expect(await Promise.all(sources.map((source) => isDraftHead(source)))).toEqual([
    true,
    true,
    true,
    false,
    false,
    false,
  ]);
});

test("an adapter's targets leave out a head's matrix that has the name of the model's", async () => {
  const checkpoint = await readCheckpoint(TARGET, new FileStamps());
  const [plain, withHead] = [await openModel(TARGET), await openModel(TARGET, { draftHead: head('eagle3') })];
  expect(withHead.plan.weights.filter(({ name }) => name === 'lm_head.weight')).toHaveLength(2);
  expect(baseModelOf(checkpoint, withHead.plan).targets).toEqual(baseModelOf(checkpoint, plain.plan).targets);
});

test.each(['eagle3', 'dflash'])('%s comes from the hub, and then loads with no request', async (name) => {
  const files = readdirSync(head(name)).map((file) => [file, readFileSync(join(head(name), file))]);
  const { requests } = await useHub(Object.fromEntries(files));
  expect(await isDraftHead('hf:owner/repo')).toBe(true);
  const kind = async () => (await openModel(TARGET, { draftHead: 'hf:owner/repo' })).info.draftHead?.kind;
  expect(await kind()).toBe(name);
  const made = requests.length;
  expect([await kind(), requests.length]).toEqual([name, made]);
});

test('a model on the hub still loads after it was found not to be a head', async () => {
  await useHub(folderFiles('llama'));
  expect(await isDraftHead('hf:owner/repo')).toBe(false);
  expect((await openModel('hf:owner/repo')).tokenizer.hasChatTemplate).toBe(true);
});

test('a damaged PyTorch file gives a typed error, or tensors that lie inside it', async () => {
  const whole = readFileSync(join(head('eagle3'), 'pytorch_model.bin'));
  const path = scratchFile('pytorch_model.bin', whole);
  const random = seededRandom(1);
  let refused = 0;
  for (let round = 0; round < 300; round++) {
    const bytes = Buffer.from(round % 10 === 0 ? whole.subarray(0, random(whole.length)) : whole);
    // The pickle is at the start, and the zip's list of entries at the end.
    for (const place of [random(1800), bytes.length - 1 - random(1500)]) bytes[place] = random(256);
    writeFileSync(path, bytes);
    try {
      for (const { offset } of await readTorchFile(path)) expect(offset).toBeLessThanOrEqual(bytes.length);
    } catch (error) {
      expect(error).toBeInstanceOf(TokenstepError);
      refused++;
    }
  }
  expect(refused).toBeGreaterThan(100);
});
