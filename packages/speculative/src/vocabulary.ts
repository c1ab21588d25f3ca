import { TokenstepError, type Model, type Token } from '@tokenstep/core';

/** Throws `MODEL_MISMATCH` unless every token has the same text in both. Past a vocabulary's end, that is no text. */
export function checkVocabularies(small: Model, large: Model): void {
  const bytesOf = ({ tokenizer, info }: Model, token: Token): Uint8Array =>
    token < info.vocabSize ? tokenizer.tokenBytes(token) : new Uint8Array();
  for (let token = 0; token < Math.max(small.info.vocabSize, large.info.vocabSize); token++) {
    const [a, b] = [bytesOf(small, token), bytesOf(large, token)];
    if (a.length === b.length && a.every((byte, index) => byte === b[index])) continue;
    const [ours, theirs] = [a, b].map((bytes) => JSON.stringify(new TextDecoder().decode(bytes)));
    throw new TokenstepError(
      'MODEL_MISMATCH',
      `The draft model has another vocabulary (token ${token} is ${ours} in it, and ${theirs} in the main model): use one of the same family.`,
    );
  }
}
