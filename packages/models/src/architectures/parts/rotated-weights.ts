// Prism stores a matrix W as W diag(s) H, where s is a vector of signs and H is its own inverse. So a product takes
// H (s * x) in place of x, and a row e that is looked up becomes s * (H e).
import { invalidModel, unsupportedModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { isIndex, isText } from '../../files/settings';
import { buildPlan } from '../../plan/build-plan';
import { asLayer } from '../../plan/hidden-states';
import type { Hadamard, Matmul, Operation } from '../../plan/operations';
import type { Plan } from '../../plan/plan';
import { vectorOf, type WeightSource } from '../../plan/weights';
import type { Blueprint, Operations } from '../blueprint';

const PREFIX = 'prism.hadamard.';
const FIXED = {
  version: 1,
  sign_mode: 'explicit',
  transform: 'normalized-sylvester-walsh-hadamard',
  axis: 'input-last-dimension',
};
const OTHERS = ['block_size', 'sign_widths', 'sign_values', 'weight_names', 'inverse_weight_names', 'gdn_v_grouped'];

/** The blueprint, with a rotation wherever it uses a tensor that the file says is rotated. */
export function withRotatedWeights(blueprint: Blueprint, checkpoint: Checkpoint): Blueprint {
  const { settings } = checkpoint;
  const keys = Object.keys(settings.values).filter((key) => key.startsWith(PREFIX));
  if (keys.length === 0) return blueprint;
  for (const [key, value] of Object.entries(FIXED)) settings.allowOnly(PREFIX + key, value);
  for (const key of keys)
    if (![...Object.keys(FIXED), ...OTHERS].includes(key.slice(PREFIX.length))) settings.allowOnly(key);
  settings.count(`${PREFIX}version`);
  settings.text(`${PREFIX}sign_mode`);

  const rotation = new Rotation(checkpoint, buildPlan(blueprint));
  const rotate = (operations: Blueprint['operations']): Operations =>
    operations.flatMap(({ endsLayer, ...step }) => (endsLayer ? asLayer(rotation.of(step)) : rotation.of(step)));
  const { operations, mtp } = blueprint;
  return { ...blueprint, operations: rotate(operations), mtp: mtp && { ...mtp, operations: rotate(mtp.operations) } };
}

class Rotation {
  private readonly size: number;
  /** Tables and matrices alike, since a tied table is both. */
  private readonly names: Set<string>;
  private readonly signs: Map<number, number[]>;
  private readonly vectors = new Map<string, WeightSource>();

  constructor(
    private readonly checkpoint: Checkpoint,
    private readonly plan: Plan,
  ) {
    const { settings, path } = checkpoint;
    settings.allowOnly(`${PREFIX}block_size`, ...Array.from({ length: 13 }, (_, power) => 2 << power));
    this.size = settings.count(`${PREFIX}block_size`);
    this.names = new Set(
      ['weight_names', 'inverse_weight_names'].flatMap((key) => settings.list(PREFIX + key, isText, [])),
    );
    for (const name of this.names)
      if (!checkpoint.has(name)) throw invalidModel(path, `rotates ${name}, which it lacks`);
    for (const { kind, name } of plan.weights) if (kind === 'vector' && this.names.has(name)) this.refuse(name);

    const values = settings.list(`${PREFIX}sign_values`, (sign): sign is number => sign === 1 || sign === -1);
    let end = 0;
    const widths = settings.list(`${PREFIX}sign_widths`, isIndex);
    this.signs = new Map(widths.map((width) => [width, values.slice(end, (end += width))]));
    if (end !== values.length)
      throw invalidModel(path, `has ${values.length} ${PREFIX}sign_values for widths of ${end}`);
  }

  of(step: Operation<WeightSource>): Operations {
    if (step.op === 'matmul') return this.ofMatmul(step);
    if (step.op !== 'embed' || !this.names.has(step.table.name)) return [step];
    if (step.add) this.refuse(step.table.name);
    return [step, this.hadamard(step.table, step.output, step.output, 'after')];
  }

  private ofMatmul(step: Matmul<WeightSource>): Operations {
    const rotated = step.products.filter(({ weight, gate = weight }) => {
      if (this.names.has(weight.name) === this.names.has(gate.name)) return this.names.has(weight.name);
      return this.refuse(`only one of ${weight.name} and ${gate.name}`);
    });
    if (rotated.length === 0) return [step];
    const plain = step.products.filter((product) => !rotated.includes(product));
    const input = `rotated${this.plan.buffers[step.input]}`;
    return [
      this.hadamard(rotated[0].weight, step.input, input, 'before'),
      ...(plain.length > 0 ? [{ ...step, products: plain }] : []),
      { ...step, input, products: rotated },
    ];
  }

  /** The buffer has several of the matrix's inputs when each expert has its own, and the signs then repeat. */
  private hadamard(
    { name, columns }: WeightSource,
    input: string,
    output: string,
    signed: Hadamard['signed'],
  ): Hadamard<WeightSource> {
    const values = this.signs.get(columns);
    if (!values || columns % this.size !== 0)
      throw invalidModel(
        this.checkpoint.path,
        `rotates ${name} without signs and whole blocks for its width, ${columns}`,
      );
    const repeats = this.plan.buffers[input] / columns;
    const key = `${PREFIX}signs.${columns}x${repeats}`;
    const signs = this.vectors.get(key) ?? vectorOf(key, Array.from({ length: repeats }, () => values).flat());
    this.vectors.set(key, signs);
    return { op: 'hadamard', input, output, size: this.size, signs, signed };
  }

  private refuse(what: string): never {
    throw unsupportedModel(
      this.checkpoint.path,
      `a rotation of ${what}`,
      'use a file that rotates whole products and token tables',
    );
  }
}
