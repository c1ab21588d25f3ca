import { greedyToken, type Model, type Token } from '@tokenstep/core';
import { createSampler } from '@tokenstep/sampler';

/** One sequence of an engine. */
export interface Stream {
  rewind(length: number): Promise<void> | void;
  /** Evaluates `tokens`, and chooses `count` more greedily. The last is not evaluated. */
  greedy(tokens: readonly Token[], count: number): Promise<Token[]>;
  /** One step, with the logits of every row. */
  stepAll(tokens: readonly Token[]): Promise<void>;
  /** Draws `count` tokens after `token` at temperature 1, each from a whole distribution that JavaScript reads. */
  draw(token: Token, count: number): Promise<unknown>;
}

/** An engine in this process, with a model loaded. */
export interface Contender extends AsyncDisposable {
  readonly name: string;
  encode(text: string): Token[];
  open(streams: number, positions: number): Promise<{ streams: Stream[] } & AsyncDisposable>;
}

export const US = 'tokenstep';

/** Hand-written loops that read every row of logits, with the prefix cache off. */
export function ours(model: Model): Contender {
  const logits = new Float32Array(model.info.vocabSize);
  const sampler = createSampler({ temperature: 1, seed: 1 });

  function openStream(): Stream & Disposable {
    const sequence = model.createSequence({ sharePrefix: false });
    async function loop(tokens: readonly Token[], count: number, choose: () => Token): Promise<Token[]> {
      const chosen: Token[] = [];
      while (chosen.length < count) {
        await sequence.step(chosen.length === 0 ? tokens : chosen.slice(-1));
        sequence.commit();
        sequence.logits(undefined, logits);
        chosen.push(choose());
      }
      return chosen;
    }
    return {
      rewind: (length) => sequence.rewind(length),
      greedy: (tokens, count) => loop(tokens, count, () => greedyToken(logits)),
      draw: (token, count) => loop([token], count, () => sampler.sample(logits, sequence.tokens)),
      async stepAll(tokens) {
        await sequence.step(tokens, { logits: 'all' });
        sequence.commit();
        for (const row of tokens.keys()) greedyToken(sequence.logits(row, logits));
      },
      [Symbol.dispose]: () => sequence.dispose(),
    };
  }

  return {
    name: US,
    encode: (text) => model.tokenizer.encode(text, { bos: false }),
    open(count) {
      const streams = Array.from({ length: count }, openStream);
      function close(): Promise<void> {
        for (const stream of streams) stream[Symbol.dispose]();
        return Promise.resolve();
      }
      return Promise.resolve({ streams, [Symbol.asyncDispose]: close });
    },
    [Symbol.asyncDispose]: () => model.dispose(),
  };
}
