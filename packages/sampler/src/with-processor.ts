import type { Sampler } from '@tokenstep/core';
import { checkSampler } from '@tokenstep/core/authoring';
import { checkProcessors, runProcessor, type Processor } from './processor';

/**
 * Any sampler, shown the logits only as `processor` leaves them. It is how a grammar constrains a sampler that has
 * already been made. The result has no `top`, since the best tokens may all be masked.
 */
export function withProcessor<State>(sampler: Sampler<State>, processor: Processor): Sampler<State> {
  checkSampler(sampler);
  checkProcessors([processor]);
  let row: Float32Array | undefined;
  const processed = (...[logits, history, context]: Parameters<Processor>): Float32Array => {
    if (row?.length !== logits.length) row = new Float32Array(logits.length);
    row.set(logits);
    runProcessor(processor, row, history, context);
    return row;
  };
  const advance = sampler.advance?.bind(sampler);
  return {
    seed: sampler.seed,
    initialState: sampler.initialState,
    sample: (logits, history, context) => sampler.sample(processed(logits, history, context), history, context),
    advance:
      advance &&
      ((state, token, logits, history = [], context) =>
        advance(state, token, processed(logits, history, context), history, context)),
  };
}
