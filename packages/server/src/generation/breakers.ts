import type { Model, Token } from '@tokenstep/core';
import { runInSlices, type Work } from '@tokenstep/core/authoring';
import { tokenText } from '../response/token-cache';

/** llama.cpp's defaults. */
const USUAL_MARKS = ['\n', ':', '"', '*'];

/** What the sampler's `dryBreakers` gives, without holding up other requests while the vocabulary is read. */
export function findBreakers(
  model: Model,
  marks: readonly string[] | undefined,
  signal: AbortSignal,
): Promise<Token[]> {
  return runInSlices(tokensHolding(model, marks ?? USUAL_MARKS), signal);
}

function* tokensHolding({ tokenizer, info }: Model, marks: readonly string[]): Work<Token[]> {
  const found: Token[] = [];
  for (let token = 0; token < info.vocabSize; token++) {
    const text = tokenText(tokenizer, token);
    if (marks.some((mark) => text.includes(mark))) found.push(token);
    if (token % 256 === 0) yield;
  }
  return found;
}
