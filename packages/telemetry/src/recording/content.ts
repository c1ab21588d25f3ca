import { createTextStream, type GenerationOutcome, type Recorder, type Tokenizer } from '@tokenstep/core';
import type { TextStream } from '@tokenstep/core';
import type { TokenContent } from '../observer';
import type { Profile } from '../profile';

/** The only way by which text and token ids reach a record. */
export class Content {
  private readonly decoder: TextStream;
  private output = '';

  constructor(private readonly tokenizer: Tokenizer) {
    this.decoder = createTextStream(tokenizer, { skipSpecial: true });
  }

  ofToken({ token, logprobs, signals }: Parameters<Recorder['token']>[0]): TokenContent {
    const text = this.decoder.push(token);
    this.output += text;
    const best = logprobs && logprobs.top.length > 2 ? logprobs.top : (signals?.top ?? logprobs?.top ?? []);
    const alternatives = best.map((each) => ({ ...each, text: this.tokenizer.decode([each.token]) }));
    return { token, text, logprob: logprobs?.logprob, alternatives };
  }

  ofGeneration({ prompt = [], error }: GenerationOutcome): Profile['content'] {
    return {
      prompt: this.tokenizer.decode(prompt),
      output: this.output + this.decoder.flush(),
      errorMessage: error instanceof Error ? error.message : undefined,
    };
  }
}
