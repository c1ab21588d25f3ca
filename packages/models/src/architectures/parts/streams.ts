// Qwen4's gated residual, a kind of hyper-connection. The buffer `hidden` is several residual streams, end to end.
import { pastLimit } from '../../errors';
import { KERNEL_LIMITS } from '../../plan/operations';
import { vectorOf, type WeightSource } from '../../plan/weights';
import type { Operations } from '../blueprint';
import type { Layer } from './layer';
import type { Names } from './names';
import { someRows } from './views';

/** Reads and writes the residual streams for one layer. */
export class Streams {
  /** How many there are. */
  readonly count: number;
  /** The width of them all. */
  readonly width: number;

  /** Takes its tensors from `layer`. */
  constructor(private readonly layer: Layer) {
    this.count = layer.settings.count('streams', 4);
    this.width = this.count * layer.shape.hidden;
    if (this.count > KERNEL_LIMITS.choices) throw pastLimit(layer.checkpoint.path, KERNEL_LIMITS.choices, 'streams');
  }

  /** Copies one row into every stream. */
  repeat(input: string, output: string): Operations {
    return [{ op: 'concat', inputs: Array<string>(this.count).fill(input), output }];
  }

  /** An RMS norm of each stream apart, with a weight for every element. */
  norm({ gguf, folder }: Names, input: string, output: string): Operations {
    const { hidden, epsilon } = this.layer.shape;
    const { weight } = this.layer.norm(gguf, folder, { size: this.width });
    return [
      { op: 'norm', kind: 'rms', input, output, size: hidden, epsilon },
      { op: 'scale', input: output, weight, output },
    ];
  }

  /**
   * Runs a part of the layer on a mix of the streams, and adds its result to each of them by a share of its own.
   *
   * @param prefix - What the names of the mixer's tensors begin with.
   * @param part - Reads the buffer `normed`, and writes `result`.
   */
  around(prefix: Names, part: Operations): Operations {
    return [
      ...this.mix(prefix, 'hidden', true),
      ...part,
      { op: 'spread', input: 'result', weights: 'streamShares', factor: 2, output: 'hidden', add: true },
    ];
  }

  /** Writes the buffer `normed`: the mean of the streams, each normalised and gated. */
  mix(prefix: Names, input: string, withShares = false): Operations {
    const { layer, count, width } = this;
    const named = (gguf: string, folder: string): [string, string] => [prefix.gguf + gguf, prefix.folder + folder];
    const rank = layer.settings.count('streamRank', 320);
    // llama.cpp's converter puts these two matrices one below the other.
    const stacked = named('down_inject', 'down_inject');
    const both = withShares && layer.has(...stacked) && layer.weight(...stacked, rank + count, width);
    const down = both ? someRows(both, 0, rank) : layer.weight(...named('down', 'input_mix_weight_down'), rank, width);
    const shares = (): WeightSource =>
      both ? someRows(both, rank, count) : layer.weight(...named('inject', 'block_inject_weight'), count, width);
    const up = layer.weight(...named('up', 'input_mix_weight_up'), width, rank);
    const scales = vectorOf('one over the streams', [1 / count]);
    const [gguf, folder] = named('norm', 'hc_norm');
    return [
      ...this.norm({ gguf, folder }, input, 'normedStreams'),
      {
        op: 'matmul',
        input: 'normedStreams',
        products: [
          { weight: down, scales, activation: 'silu', output: 'streamSummary' },
          ...(withShares ? [{ weight: shares(), scales, activation: 'sigmoid', output: 'streamShares' } as const] : []),
        ],
      },
      { op: 'matmul', input: 'streamSummary', products: [{ weight: up, output: 'streamGates' }] },
      { op: 'gate', input: 'normedStreams', gate: 'streamGates', activation: 'sigmoid', output: 'normedStreams' },
      { op: 'mix', input: 'normedStreams', segments: count, output: 'normed' },
    ];
  }
}
