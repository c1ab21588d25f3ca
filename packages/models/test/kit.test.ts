import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { openModel } from '@tokenstep/models';
import { attention, feedForward, registerArchitecture, Transformer, type Layer } from '@tokenstep/models/kit';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture } from '../../../test/support/sources';

const usualBlock = (layer: Layer) => layer.preNorm(attention(layer), feedForward(layer));
const qwen2As = (name: string, settings = {}) =>
  editedFolder('qwen2', { 'config.json': { model_type: name, ...settings } });

test("the parts follow a family's own name for a tensor", async () => {
  const gguf = await tinyGguf('qwen2');
  gguf.tensors = gguf.tensors.map((tensor) => ({ ...tensor, name: tensor.name.replace('attn_q.', 'questions.') }));
  for (const [key, value] of Object.entries(gguf.metadata)) gguf.metadata[key.replace(/^qwen2/, 'renamed')] = value;
  gguf.metadata['general.architecture'] = 'renamed';
  const path = scratchFile('model.gguf', encodeGguf(gguf));

  registerArchitecture('renamed', (checkpoint) => new Transformer(checkpoint).blueprint(usualBlock));
  await expectError(openModel(path), 'INVALID_MODEL', 'no tensor blk.0.attn_q.weight');

  const tensors = { query: { gguf: 'questions', folder: 'self_attn.q_proj' } };
  registerArchitecture('renamed', (checkpoint) => new Transformer(checkpoint, { tensors }).blueprint(usualBlock));
  expect((await openModel(path)).plan.entries).toEqual((await openModel(fixture('tiny/qwen2.gguf'))).plan.entries);
});

test("the parts follow a family's own name for a setting", async () => {
  const width = readFixture('tiny/qwen2/config.json').intermediate_size;
  const folder = qwen2As('resettled', { intermediate_size: undefined, ffn_dim: width });
  const settings = { feedForwardSize: { gguf: 'feed_forward_length', folder: 'ffn_dim' } };
  registerArchitecture('resettled', (checkpoint) => new Transformer(checkpoint, { settings }).blueprint(usualBlock));
  expect((await openModel(folder)).plan.buffers.expanded).toBe(width);
});

test('a role and its two names give the same operations', async () => {
  expect.assertions(4);
  registerArchitecture('both', (checkpoint) => {
    const model = new Transformer(checkpoint);
    const layer = model.layer(1);
    const { hidden } = model.shape;
    const width = model.settings.count('feedForwardSize');
    const options = { output: 'other' };
    expect(layer.norm('attentionNorm', options)).toEqual(layer.norm('attn_norm', 'input_layernorm', options));
    expect(layer.linear('up', width, hidden, 'up')).toEqual(layer.linear('ffn_up', 'mlp.up_proj', width, hidden, 'up'));
    for (const output of [undefined, 'update'])
      expect(layer.merge('down', 'up', width, output)).toEqual(
        layer.merge('ffn_down', 'mlp.down_proj', 'up', width, output),
      );
    return model.blueprint(usualBlock);
  });
  await openModel(qwen2As('both'));
});

test.each<[string, (model: Transformer) => unknown]>([
  // @ts-expect-error: a program in JavaScript can make this mistake.
  ['a tensor', (model) => model.layer(0).norm('attn_norm')],
  // @ts-expect-error: a program in JavaScript can make this mistake.
  ['a layer', (model) => model.layer(0, 'attn_norm')],
  // @ts-expect-error: a program in JavaScript can make this mistake.
  ['a setting', (model) => model.settings.count('attn_norm')],
])('an unknown role of %s is named', async (_, mistake) => {
  registerArchitecture('mistaken', (checkpoint) => {
    const model = new Transformer(checkpoint);
    mistake(model);
    return model.blueprint(usualBlock);
  });
  await expectError(openModel(qwen2As('mistaken')), 'INVALID_ARGUMENT', /role.*attn_norm/);
});

test.each(['import', 'require'])('by %s, the built entry points have one registry and the same parts', (load) => {
  const script = `(async () => {
    const [models, kit] = [await ${load}('@tokenstep/models'), await ${load}('@tokenstep/models/kit')];
    const shared = Object.keys(kit).filter((name) => models[name] === kit[name]);
    const missing = Object.entries({ ...models, ...kit }).filter(([, value]) => value === undefined);
    kit.registerArchitecture('qwen2', () => Promise.reject(new Error('replaced')));
    const outcome = await models.openModel(process.argv[1]).then(() => 'built in', (error) => error.message);
    console.log(JSON.stringify({ shared, missing, outcome }));
  })()`;
  const cwd = fileURLToPath(new URL('..', import.meta.url));
  const printed = execFileSync(process.execPath, ['-e', script, fixture('tiny/qwen2')], { cwd, encoding: 'utf8' });
  expect(JSON.parse(printed)).toEqual({
    shared: expect.arrayContaining(['Transformer', 'attention', 'registerArchitecture']),
    missing: [],
    outcome: 'replaced',
  });
});
