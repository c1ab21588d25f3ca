// Requests with one number or one byte changed, to a real process, which must refuse them and go on.
import { remote, split } from '@tokenstep/backend-split';
import { expect, test } from 'vitest';
import { caseSeeds, Dice } from '../../../test/support/dice';
import { mutateBytes } from '../../../test/support/fuzz';
import { allLogits } from '../../../test/support/logits';
import { fixture } from '../../../test/support/sources';
import { bytesOf, loadService } from '../src/protocol';
import { encode, laterLayers, RawSession } from './raw-session';
import { oneThread, StageProcess } from './stages';

const NUMBERS = [0, 1, 2, 16, 17, 31, 32, 33, 256, 257, 1e4, 2 ** 24, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1];
const FLOATS = [0, 1, -3, NaN, Infinity, 3e38];

/** A copy with one value changed, or one list longer or shorter. */
function changed(dice: Dice, value: unknown): unknown {
  if (typeof value === 'number') return dice.oneIn(3) ? Math.max(0, value + dice.pick([-1, 1])) : dice.pick(NUMBERS);
  if (typeof value === 'boolean') return !value;
  if (value instanceof Uint8Array) return value.subarray(0, dice.below(value.length + 1));
  if (Array.isArray(value) && (value.length === 0 || dice.oneIn(4)))
    return dice.oneIn(2) ? value.slice(1) : [...value, ...value];
  if (typeof value !== 'object' || value === null) return dice.pick(NUMBERS);
  const key = dice.pick(Object.keys(value));
  const inner = changed(dice, (value as Record<string, unknown>)[key]);
  return Array.isArray(value) ? value.with(Number(key), inner) : { ...value, [key]: inner };
}

test.each(['gemma3', 'qwen4moe', 'nemotronhmoe'])('no request harms a stage of %s', async (name) => {
  const source = fixture(`tiny/${name}`);
  const { address } = await new StageProcess(source).start();
  const { plan, end } = await laterLayers(source);
  const { inputs = {}, lookBack = 0 } = plan.entries.main;
  const matrix = plan.weights.findIndex(({ kind, slabs }) => kind === 'matrix' && slabs === 1);
  const floats = (count: number, fill: number) => bytesOf(new Float32Array(count).fill(fill));

  function soundRequest(dice: Dice): object {
    const [position, rows, fill] = [dice.pick([0, 0, 5]), dice.pick([1, 5, 40]), dice.pick(FLOATS)];
    const chunk = {
      tokens: Array(rows).fill(3),
      position,
      earlierTokens: Array(Math.min(lookBack, position)).fill(1),
      variant: dice.oneIn(3) ? 0 : undefined,
      pages: plan.cacheGroups
        .filter(({ kind }) => kind !== 'state')
        .map(() => ({ firstPage: 0, pages: [0, 1], copyFrom: undefined })),
      state: { from: position > 0 ? 0 : undefined, replay: 0, to: position > 0 ? 1 : 0, journal: rows <= 16 },
      carried: floats(rows * Object.values(inputs)[0], fill),
      outputRows: dice.below(rows + 1),
      hidden: [{ layer: end, rows: 1 }],
    };
    const { rows: outputs, columns } = plan.weights[matrix];
    const lowRanks = [
      { weight: matrix, rank: 2, scale: 1, down: floats(2 * columns, fill), up: floats(2 * outputs, 1) },
    ];
    const steerings = [{ layer: end, vector: floats(plan.buffers.hidden, fill) }];
    const others = [
      { addToVariant: { variant: 0, lowRanks, steerings } },
      { freeVariant: { variant: 1 } },
      { free: { group: undefined, numbers: [1] } },
    ];
    return dice.oneIn(4) ? dice.pick(others) : { run: { chunks: [chunk], timesOperations: dice.oneIn(4) } };
  }

  const { requestDeserialize } = loadService().Session;
  const isFree = (bytes: Buffer) => {
    try {
      return requestDeserialize(bytes).free !== undefined;
    } catch {
      return false;
    }
  };
  const outcomes = { done: 0, refused: 0, ended: 0 };
  let session: RawSession | undefined;
  for (const seed of caseSeeds(1200)) {
    const dice = new Dice(seed);
    if (!session) {
      session = new RawSession(address);
      const nonsense = changed(dice, { firstLayer: 1, endLayer: end, taps: [1], contextLength: 99 }) as object;
      await new RawSession(address).open(source, { ...nonsense, name: 'nonsense' });
      expect((await session.open(source)).opened).toBeDefined();
    }
    const sound = soundRequest(dice);
    const bytes = dice.oneIn(40)
      ? mutateBytes(dice.below, encode(sound), 80)
      : encode(dice.oneIn(5) ? sound : (changed(dice, sound) as object));
    // A Free has no answer, so something that has one follows it.
    const response = await session
      .call(bytes, ...(isFree(bytes) ? [encode({ freeVariant: { variant: 9 } })] : []))
      .catch(() => undefined);
    if (!response) session = undefined;
    if (response?.failure)
      expect(response.failure.code, `${response.failure.message} (TEST_SEED=${seed})`).toMatch(
        /INVALID_ARGUMENT|OUT_OF_MEMORY/,
      );
    outcomes[!response ? 'ended' : response.failure ? 'refused' : 'done']++;
  }
  expect(Math.min(outcomes.done, outcomes.refused), JSON.stringify(outcomes)).toBeGreaterThan(200);

  await using model = await split([remote(address)]).load(source);
  await using whole = await oneThread().load(source);
  expect(await allLogits(model, [1, 2, 3])).toEqual(await allLogits(whole, [1, 2, 3]));
});
