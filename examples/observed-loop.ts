// A hand-written loop that reports what `generate` does. It prints each token with its entropy, and then its profile.
import type { TokenSignals } from '@tokenstep/core';
import { checkedBest } from '@tokenstep/core/authoring';
import { createTelemetry, formatProfile, readSignals, type Observer } from '@tokenstep/telemetry';
import { load } from './load';

const printer: Observer = {
  onToken: ({ signals, content }) =>
    console.log(`${signals?.entropy.toFixed(2) ?? ''} nats  ${JSON.stringify(content?.text)}`),
  onProfile: (profile) => console.log(`\n${formatProfile(profile)}`),
};

await using model = await load();
const recorder = createTelemetry({ observers: [printer], includeContent: true }).start(model);
try {
  // The watched sequence records its own steps: the queue, the prefill and decoding.
  using sequence = recorder.watch(model.createSequence());
  const encode = (): number[] => model.tokenizer.encode('Once upon a time, in a small town by the sea,');
  const prompt = recorder.time('tokenize', ({ length }: number[]) => length, encode);
  const earlier: TokenSignals[] = [];

  for (let tokens = prompt; earlier.length < 16;) {
    // Reductions are all that a greedy choice and the signals need, so no row of logits is copied.
    await sequence.step(tokens, { logits: 'none', reductions: { topK: 2, logSumExp: true, entropy: true } });
    sequence.commit();
    const row = tokens.length - 1;
    const token = recorder.time('sample', 1, () => checkedBest(sequence.reductions(row).topK[0]));
    const signals = recorder.time('signals', 1, () => readSignals(sequence, row, token, earlier));
    recorder.token({ token, signals });
    earlier.push(signals);
    tokens = [token];
  }
  recorder.finish({ finishReason: 'length', prompt });
} catch (error) {
  recorder.finish({ finishReason: 'error', error });
  throw error;
}
