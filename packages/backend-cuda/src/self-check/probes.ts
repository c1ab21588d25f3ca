// Tiny computations that between them run every kernel. Each reads `x`, and writes `WIDTH` values for each row.
import { checkPlan, weightBytes, type Operation, type Plan, type Weight, type WeightFormat } from '@tokenstep/models';

export const WIDTH = 32;
export const TOKENS = 16;
/** Powers of two, so that the angles are the same in a plan with attention and in one without. */
const FREQUENCIES = [1, 1 / 4, 1 / 64];

/** Gathers the weights of some probes. Its numbers start afresh for each, so none depends on the others. */
class Parts {
  readonly weights: Weight[] = [];
  private state = 0;

  restart(): void {
    this.state = 1;
  }

  floats(rows: number, columns: number, offset = -1): number {
    const values = Float32Array.from({ length: rows * columns }, () => this.byte() / 129 + offset);
    return this.add('f32', rows, columns, () => new Uint8Array(values.buffer));
  }

  /** Random bytes, less the bit that would let a float's exponent grow large. */
  matrix(format: WeightFormat, rows: number, columns: number): number {
    const mask = format === 'mxfp4' ? 0x7f : 0xbf;
    return this.add(format, rows, columns, (length) => new Uint8Array(length).map(() => this.byte() & mask));
  }

  lookUp(output: string, width: number, table = this.floats(TOKENS, width)): Operation {
    return { op: 'embed', table, by: 'token', output };
  }

  private add(format: WeightFormat, rows: number, columns: number, fill: (length: number) => Uint8Array): number {
    const kind = rows === 1 ? 'vector' : 'matrix';
    const weight: Weight = { name: 'probe', path: '', offset: 0, kind, format, rows, columns };
    return this.weights.push({ ...weight, contents: fill(weightBytes(weight)) }) - 1;
  }

  private byte(): number {
    this.state = Math.imul(this.state, 1_664_525) + 1_013_904_223;
    return this.state >>> 24;
  }
}

type Probe = (parts: Parts, output: string) => Operation[];

const matmulOf =
  (format: WeightFormat): Probe =>
  (parts, output) => {
    const weight = parts.matrix(format, WIDTH, 256);
    const products = [{ weight, gate: weight, activation: 'silu', output } as const];
    return [
      parts.lookUp('row', 256, weight),
      { op: 'norm', kind: 'rms', input: 'row', output: 'normed', epsilon: 1e-6 },
      { op: 'matmul', input: 'normed', products },
    ];
  };

/** Named after the operation that calls for each. */
const OPERATION_PROBES: Partial<Record<Operation['op'], Probe>> = {
  norm: (parts, output) => [
    {
      op: 'norm',
      kind: 'layer',
      input: 'x',
      output,
      weight: parts.floats(1, 16),
      bias: parts.floats(1, 16),
      epsilon: 1e-5,
    },
  ],
  rope: (parts, buffer) => [
    parts.lookUp(buffer, WIDTH),
    { op: 'rope', buffer, table: 0, headSize: 8, pairs: 'adjacent' },
  ],
  attention: (parts, output) => [
    parts.lookUp('query', WIDTH),
    parts.lookUp('key', 16),
    parts.lookUp('value', 16),
    { op: 'norm', kind: 'rms', input: 'key', output: 'key', epsilon: 1e-6 },
    { op: 'rope', buffer: 'query', table: 0, headSize: 16, pairs: 'halves' },
    { op: 'attention', query: 'query', key: 'key', value: 'value', output, headSize: 16, scale: 0.25 },
  ],
  // It has the activations that only encoders use, too.
  bidirectional: (parts, output) => [
    parts.lookUp('raw', WIDTH),
    { op: 'gate', input: 'x', gate: 'raw', activation: 'geluErf', output: 'textKey' },
    { op: 'gate', input: 'raw', gate: 'x', activation: 'tanh', output: 'textValue' },
    { op: 'bidirectional', query: 'x', key: 'textKey', value: 'textValue', output, headSize: 16, scale: 0.25 },
  ],
  gate: (_, output) => [{ op: 'gate', input: 'x', gate: 'x', activation: 'gelu', output }],
  scale: (parts, output) => [{ op: 'scale', input: 'x', factor: 3, weight: parts.floats(1, WIDTH), cap: 2, output }],
  narrow: (parts, output) => [
    parts.lookUp('wide', 2 * WIDTH),
    { op: 'narrow', input: 'wide', first: 3, count: 4, headSize: 8, output },
  ],
  hadamard: (parts, output) => [
    { op: 'hadamard', input: 'x', output, size: 16, signs: parts.floats(1, WIDTH), signed: 'after' },
  ],
  route: (parts, output) => {
    const products = [{ weight: parts.matrix('q8_0', 4 * WIDTH, WIDTH), output: 'experts' }];
    return [
      parts.lookUp('scores', 4),
      {
        op: 'route',
        input: 'scores',
        count: 2,
        over: 'all',
        choices: 'choices',
        output: 'shares',
      },
      { op: 'matmul', input: 'x', slabs: 4, choices: 'choices', products },
      { op: 'mix', input: 'experts', weights: 'shares', output },
    ];
  },
  convolve: (parts, output) => [
    { op: 'convolve', input: 'x', taps: parts.floats(1, 4 * WIDTH), activation: 'silu', output },
  ],
  delta: (parts, output) => {
    const gates = { alpha: 'gates', beta: 'gates', rate: parts.floats(1, 2, -2), bias: parts.floats(1, 2) };
    return [
      parts.lookUp('heads', 16 + WIDTH),
      parts.lookUp('gates', 2),
      { op: 'delta', input: 'heads', ...gates, keyHeads: 1, keySize: 8, sharing: 'grouped', epsilon: 1e-6, output },
    ];
  },
  mamba: (parts, output) => {
    const vectors = { rate: parts.floats(1, 2, -2), bias: parts.floats(1, 2), skip: parts.floats(1, 2) };
    return [
      parts.lookUp('scanned', WIDTH + 16),
      parts.lookUp('steps', 2),
      { op: 'mamba', input: 'scanned', step: 'steps', ...vectors, groups: 1, keySize: 8, output },
    ];
  },
  spread: (parts, output) => [
    parts.lookUp('quarter', WIDTH / 4),
    { op: 'affinity', query: 'x', key: 'x', headSize: WIDTH / 4, output: 'affinities' },
    { op: 'spread', input: 'quarter', weights: 'affinities', factor: 2, output },
  ],
  indexer: (parts, output) => {
    const rule = { weight: parts.floats(1, 16), epsilon: 1e-6, table: 0, blockSize: 4, count: 5 };
    return [
      parts.lookUp('indexed', 16),
      { op: 'indexer', query: 'x', key: 'indexed', ...rule, output: 'blocks' },
      {
        op: 'attention',
        query: 'x',
        key: 'indexed',
        value: 'indexed',
        blocks: 'blocks',
        output,
        headSize: 16,
        scale: 1,
      },
    ];
  },
  phrase: (parts, output) => [
    parts.lookUp(output, WIDTH),
    { op: 'phrase', tokens: [TOKENS - 1], output: 'matched' },
    { op: 'gate', input: 'x', gate: 'matched', output, add: true },
  ],
  summary: (_, output) => [
    { op: 'summary', input: 'x', period: 3, decay: 0.75, updateScale: 0.5, threshold: 0.1, sharpness: 8, output },
  ],
  hebbian: (parts, output) => [{ op: 'hebbian', key: 'x', value: 'x', decay: parts.floats(1, 1), output }],
};

export const OPERATION_NAMES = Object.keys(OPERATION_PROBES);

/** The probes of the kernels that a model's plan uses: names of operations, and of weight formats. */
export function probesFor({ weights, entries }: Plan): string[] {
  const used = Object.values(entries).flatMap(({ operations }) => operations.map(({ op }) => op));
  const formats = weights.filter(({ kind }) => kind === 'matrix').map(({ format, loadAs }) => loadAs ?? format);
  return [...new Set([...used.filter((op) => op in OPERATION_PROBES), ...formats])];
}

/** A plan whose output is those of the probes, end to end. */
export function probePlan(names: readonly string[]): Plan {
  const parts = new Parts();
  parts.restart();
  const operations = [parts.lookUp('x', WIDTH)];
  for (const name of names) {
    const probe = OPERATION_PROBES[name as Operation['op']] ?? matmulOf(name as WeightFormat);
    parts.restart();
    operations.push(...probe(parts, name));
  }
  operations.push({ op: 'concat', inputs: names, output: 'output' });
  const entries = { main: { operations, output: 'output' } };
  return checkPlan({ weights: parts.weights, ropeTables: [FREQUENCIES], entries });
}
