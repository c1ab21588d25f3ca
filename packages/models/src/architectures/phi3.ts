import type { Architecture } from './blueprint';
import { attention, slidingWindow } from './parts/attention';
import { feedForward } from './parts/feed-forward';
import { readLongRope } from './parts/long-rope';
import { ropeFrequencies, rotatedSize } from './parts/rope';
import { Transformer } from './parts/transformer';

/** Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: fused matrices, heads that may be rotated in part, and LongRoPE. */
export const phi3: Architecture = async (checkpoint, options) => {
  const model = new Transformer(checkpoint, { defaults: { epsilon: 1e-5 } });
  const { headSize, contextLength } = model.shape;
  const long = await readLongRope(
    checkpoint,
    rotatedSize(checkpoint, headSize, 1),
    contextLength,
    options.contextLength,
  );
  const frequencies = long?.frequencies ?? (await ropeFrequencies(checkpoint, headSize, { share: 1 }));
  const rope = { table: 0, pairs: 'halves', scale: long?.scale } as const;
  const window = slidingWindow(checkpoint);
  const blueprint = await model.blueprint(
    (layer) => layer.preNorm(attention(layer, { fused: true, rope, window }), feedForward(layer, { fused: true })),
    { ropeTables: [frequencies] },
  );
  return { ...blueprint, contextLength: long?.contextLength ?? contextLength };
};
