/** Something that a generation spends time on. */
export type Phase =
  /** Waiting for the engine. */
  | 'queue'
  /** Rendering and encoding the prompt, and text that hooks inject. */
  | 'tokenize'
  /** Forking a session's sequence, so that a failure leaves the session as it was. */
  | 'fork'
  /** Finding the part of the sequence that agrees with the prompt, or waiting for a prompt that completions share. */
  | 'prefix'
  /** Batches that only fill the cache. */
  | 'prefillState'
  /** The batch that ends a prefill, and so gives logits. */
  | 'prefillLogits'
  /** Steps of one token, and greedy chunks. */
  | 'decode'
  /** The drafter. */
  | 'draft'
  /** Steps that give logits after several tokens, such as those of a draft. */
  | 'verify'
  /** The sampler. */
  | 'sample'
  /** Reading signals and log-probabilities. */
  | 'signals'
  /** The hooks. */
  | 'hooks'
  /** Turning tokens into text, and looking for stop strings. */
  | 'detokenize'
  /** The caller's callbacks, and the time until a stream is read again. */
  | 'caller'
  /** Making the outcome a session's new state, or appending it to the caller's sequence. */
  | 'commit'
  /** Discarding the outcome, which leaves the session as it was. */
  | 'rollback';

/** Keeps the time of one generation's phases. One that begins inside another pauses it, so they never overlap. */
export interface PhaseRecorder {
  /**
   * Runs `work` as one call of a phase, which lasts until its promise settles if it gives one.
   *
   * @param tokens - How many tokens it works on, or how to count them in its result.
   */
  time<T>(phase: Phase, tokens: number | ((result: Awaited<T>) => number), work: () => T): T;
  /** Begins a call that no function spans, such as the pause at a `yield`. Gives the function that completes it. */
  begin(phase: Phase): () => void;
}

export const UNTIMED: PhaseRecorder = {
  time: (_, __, work) => work(),
  begin: () => () => undefined,
};
