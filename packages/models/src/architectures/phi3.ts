import {
  attention,
  feedForward,
  readLongRope,
  ropeFrequencies,
  rotatedSize,
  slidingWindow,
  Transformer,
  type Architecture,
} from '../kit';

/** Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: fused matrices, heads that may be rotated in part, and LongRoPE. */
export const phi3: Architecture = async (checkpoint, options) => {
  const model = new Transformer(checkpoint, { defaults: { epsilon: 1e-5 } });
  const { headSize, contextLength } = model.shape;
  const rotated = rotatedSize(checkpoint, headSize, 1);
  const longRope = await readLongRope(checkpoint, rotated, contextLength, options.contextLength);
  const frequencies = longRope?.frequencies ?? (await ropeFrequencies(checkpoint, headSize, { share: 1 }));
  const rope = { table: 0, pairs: 'halves', scale: longRope?.scale } as const;
  const window = slidingWindow(model);

  const blueprint = await model.blueprint(
    (layer) => layer.preNorm(attention(layer, { fused: true, rope, window }), feedForward(layer, { fused: true })),
    { ropeTables: [frequencies] },
  );
  return { ...blueprint, contextLength: longRope?.contextLength ?? contextLength };
};
