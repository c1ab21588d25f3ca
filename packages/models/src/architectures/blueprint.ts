import type { Checkpoint, Tensor } from '../files/checkpoint';
import type { Operation } from '../plan/plan';

/** What an architecture makes of a checkpoint. */
export interface Blueprint {
  /** They end by writing the buffer `logits`. Using one `Tensor` object twice ties the weights. */
  readonly operations: readonly Operation<Tensor>[];
  readonly ropeTables?: readonly (readonly number[])[];
  readonly contextLength: number;
}

export type Architecture = (checkpoint: Checkpoint) => Blueprint | Promise<Blueprint>;

/** The matrix that gives the logits: one of its own, or the token table again. */
export function outputHead(checkpoint: Checkpoint, tokenTable: Tensor): Tensor {
  const name = checkpoint.pick('output.weight', 'lm_head.weight');
  const isTied = checkpoint.settings.flag('tie_word_embeddings', !checkpoint.has(name));
  if (!isTied) return checkpoint.tensor(name, tokenTable.rows, tokenTable.columns);
  checkpoint.ignore(/^lm_head\.weight$/);
  return tokenTable;
}
