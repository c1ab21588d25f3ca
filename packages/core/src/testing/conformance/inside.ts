import type { Model } from '../../contract/model';
import type { Token } from '../../contract/token';
import { TokenstepError } from '../../errors';
import { check, expectError, failureOf, sameBits, type Probe, type Rules } from './probe';

/** Rules for hidden states and variants. A backend that refuses those as `UNSUPPORTED_MODEL` passes. */
export const insideRules: Rules = {
  async 'hidden states, if there are any, depend only on the tokens and lead to the logits'(probe) {
    const { model } = probe;
    if (await isUnsupported(() => model.unembed(new Float32Array(model.info.hiddenSize)))) return;
    const layers = [0, model.info.layers];
    const tokens = probe.tokens(40);
    const [whole, pieced] = [await probe.sequence(), await probe.sequence(tokens.slice(0, 39))];
    await Promise.all([
      whole.step(tokens, { hidden: { layers, rows: 'all' } }),
      pieced.step(tokens.slice(39), { hidden: { layers }, logits: 'none' }),
    ]);
    for (const layer of layers) check(sameBits(whole.hidden(layer), pieced.hidden(layer)), `layer ${layer} differs`);
    await probe.expectLogits(whole.logits(), tokens, 'beside hidden states');
    await probe.expectLogits(await model.unembed(whole.hidden(layers[1], 20)), tokens.slice(0, 21), 'unembedded');
    whole.commit();
    await whole.step([tokens[0]]);
    await expectError('ROW_NOT_COMPUTED', () => whole.hidden(0));
  },

  async 'a variant, if there can be one, has its own prefix cache and changes no bit of its company'(probe) {
    const { model } = probe;
    if (await isUnsupported(async () => (await model.adapt({})).dispose())) return;
    const tokens = probe.tokens(40);
    const variants = [await steered(probe, 0), await steered(probe, model.info.layers - 1)];
    const models = [model, ...variants];
    const alone: Float32Array[] = [];
    for (const each of models) alone.push(await logitsOn(each, tokens, false));
    const together = await Promise.all(models.map((each) => logitsOn(each, tokens, true)));
    together.forEach((logits, index) => {
      check(sameBits(logits, alone[index]), `model ${index} differs in company`);
      check(index === 0 || !sameBits(logits, alone[0]), `variant ${index} changed nothing`);
    });
    check(new Set(models.map(({ info }) => info.fingerprint)).size === 3, 'two of them have the same fingerprint');

    const left = variants[0].createSequence();
    await left.step(tokens);
    await variants[0].dispose();
    await expectError('DISPOSED', () => left.commit());
    check(sameBits(await logitsOn(variants[1], tokens, true), alone[2]), 'a variant changed when another went');
  },
};

export async function isUnsupported(action: () => unknown): Promise<boolean> {
  const error = await failureOf(action);
  if (error === undefined) return false;
  if (error instanceof TokenstepError && error.code === 'UNSUPPORTED_MODEL') return true;
  throw error as Error;
}

function steered({ model, random }: Probe, layer: number): Promise<Model> {
  const vector = Array.from({ length: model.info.hiddenSize }, () => random(200) / 100 - 1);
  return model.adapt({ steer: [{ layer, vector }] });
}

async function logitsOn(model: Model, tokens: readonly Token[], sharePrefix: boolean): Promise<Float32Array> {
  using sequence = model.createSequence({ sharePrefix });
  await sequence.step(tokens);
  return sequence.logits();
}
