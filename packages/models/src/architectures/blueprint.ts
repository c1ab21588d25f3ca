import type { LoadOptions } from '@tokenstep/core';
import type { Checkpoint } from '../files/checkpoint';
import type { PlanOutline } from '../plan/build-plan';
import type { WrittenOperation } from '../plan/hidden-states';

/** Operations as an architecture writes them, with tensors where a plan has numbers. */
export type Operations = WrittenOperation[];

/** What an architecture makes of a checkpoint. */
export interface Blueprint extends Omit<PlanOutline, 'draftHead'> {
  /** The most tokens that a sequence may hold, or `Infinity`. */
  readonly contextLength: number;
  /** Whether tokens 0 to 255 are bytes when the model comes with no tokenizer. */
  readonly byteLevel?: boolean;
}

/** The load options that may change a blueprint. */
export type ArchitectureOptions = Pick<LoadOptions, 'contextLength' | 'mtp'>;

/** Describes a model as operations. It must take or ignore every tensor of the checkpoint. */
export type Architecture = (checkpoint: Checkpoint, options: ArchitectureOptions) => Blueprint | Promise<Blueprint>;
