import type { Model, Token } from '@tokenstep/core';
import { compileGrammar } from '@tokenstep/grammar';
import { percentile, printTable } from '../statistics';
import { REPOSITORIES, startPeer, type Timing } from './peer';
import { withTexts, type NamedSchema } from './texts';

/** After one round that warms up both sides. */
const ROUNDS = 5;

/** Compiles and masks each schema here and in llguidance, in turn. Only what both can do is counted. */
export async function compareWithLlguidance(python: string, schemas: readonly NamedSchema[]): Promise<void> {
  const cases = await withTexts(schemas);
  for (const repository of REPOSITORIES) {
    using peer = await startPeer(python, repository);
    const { model } = peer;
    const ours = { compile: [] as number[], mask: [] as number[] };
    const theirs = { compile: [] as number[], mask: [] as number[] };
    for (let round = 0; round <= ROUNDS; round++) {
      for (const { id, schema, text } of cases) {
        const tokens = model.tokenizer.encode(text, { bos: false });
        // The comment keeps the grammar, and its masks, from coming out of the cache.
        const fresh = { ...schema, $comment: `${id} ${round}` };
        const other = await peer.time(fresh, tokens);
        if (!other) continue;
        const own = await timeOurs(model, fresh, tokens.slice(0, other.maskMs.length));
        if (round === 0) continue;
        ours.compile.push(own.compileMs);
        ours.mask.push(...own.maskMs);
        theirs.compile.push(other.compileMs);
        theirs.mask.push(...other.maskMs);
      }
    }

    console.log(`\n${model.info.vocabSize} tokens, against llguidance ${peer.version}`);
    const both = `${ours.compile.length / ROUNDS} here and there, with ${ours.mask.length / ROUNDS} masks`;
    console.log(`Of ${schemas.length} schemas, ${cases.length} compile here, and ${both}.`);
    const rows = (['compile', 'mask'] as const).flatMap((work) =>
      [50, 99].map((percent) => {
        const [own, other] = [ours, theirs].map((side) => 1000 * percentile(side[work], percent));
        return [`${work}, percentile ${percent}`, own.toFixed(1), other.toFixed(1), (own / other).toFixed(2)];
      }),
    );
    printTable(['Microseconds', 'tokenstep', 'llguidance', 'Ratio'], rows);
  }
}

async function timeOurs(model: Model, schema: object, tokens: readonly Token[]): Promise<Timing> {
  const started = performance.now();
  using grammar = await compileGrammar(model, { schema });
  const compileMs = performance.now() - started;
  const mask = new Uint32Array((model.info.vocabSize >> 5) + 1);
  const history: Token[] = [];
  const maskMs = tokens.map((token) => {
    const before = performance.now();
    grammar.mask(history, mask);
    const elapsed = performance.now() - before;
    history.push(token);
    return elapsed;
  });
  return { compileMs, maskMs };
}
