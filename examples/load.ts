import { cpu } from '@tokenstep/backend-cpu';
import type { Model } from '@tokenstep/core';

/** The model named on the command line, or a small chat model. */
export function load(): Promise<Model> {
  return cpu().load(process.argv.at(2) ?? 'hf:HuggingFaceTB/SmolLM2-135M-Instruct', { quantize: 'q8_0' });
}
