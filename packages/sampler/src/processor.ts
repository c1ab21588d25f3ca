import { TokenstepError, type Draw, type SampleContext, type Token } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { Candidates } from './candidates';
import type { NoiseKey } from './noise';

/**
 * Changes a row of logits in place, and masks a token by setting its logit to -Infinity. It must be a pure function of
 * its arguments: under speculation, forks and rewinds, it sees histories that are later taken back.
 */
export type Processor = (logits: Float32Array, history: readonly Token[], context?: SampleContext<unknown>) => void;

/** A processor in the form that a sampler runs. */
export interface Stage {
  apply(candidates: Candidates, history: readonly Token[], context: SampleContext<unknown>): void;
  /** For a sampler's last stage: the token that `apply` and a draw would give, if it can tell with less work. */
  readonly drawAfter?: (candidates: Candidates, key: NoiseKey) => Token | undefined;
  /** How many of the best tokens it leaves, if that is all that it does; `Infinity` if it only scales. */
  readonly keepsBest?: number;
  /** Whether it may need a token that an earlier stage dropped, or its place in the row. */
  readonly needsRow?: boolean;
  /** All that it does, as one setting of a draw, if it has such a form. */
  readonly setting?: Partial<Draw>;
}

/** Symbol.for, so that a processor from another copy of this package gives the same bits. */
const STAGE = Symbol.for('tokenstep.stage');

let scratch: Candidates | undefined;

/** A processor that a sampler can run on the candidates that are left, and anyone else on a whole row. */
export function filter(stage: Stage): Processor {
  const processor: Processor = (logits, history, context = {}) => {
    const candidates = (scratch ??= new Candidates()).viewRow(logits);
    stage.apply(candidates, history, context);
    candidates.writeTo(logits);
  };
  return Object.assign(processor, { [STAGE]: stage });
}

export function stageOf(processor: Processor & { [STAGE]?: Stage }): Stage {
  return (
    processor[STAGE] ?? {
      needsRow: true,
      apply: (candidates, history, context) => runProcessor(processor, candidates.toRow(), history, context),
    }
  );
}

export function checkProcessors(processors: unknown): readonly Processor[] {
  if (!Array.isArray(processors)) throw invalidArgument('processors', 'an array of functions', processors);
  const index = processors.findIndex((processor) => typeof processor !== 'function');
  if (index >= 0)
    throw invalidArgument(`processors[${index}]`, "a function, such as a grammar's processor", processors[index]);
  return processors as Processor[];
}

/** Runs a processor, and throws if what it returns shows that its work would be lost. */
export function runProcessor(processor: Processor, ...[logits, history, context]: Parameters<Processor>): void {
  const result = (processor as (...given: Parameters<Processor>) => unknown)(logits, history, context);
  if (result instanceof Promise) {
    result.catch(() => undefined);
    throw new TokenstepError('INVALID_ARGUMENT', 'A processor is async: make it synchronous, or use a hook.');
  }
  const isNewRow = ArrayBuffer.isView(result) ? result.buffer !== logits.buffer : Array.isArray(result);
  if (isNewRow && (result as ArrayLike<number>).length === logits.length)
    throw new TokenstepError('INVALID_ARGUMENT', 'A processor returned new logits: change those given in place.');
}
