import { cpu } from '@tokenstep/backend-cpu';
import { embed, rerank, type Model } from '@tokenstep/core';
import { describe, expect, test } from 'vitest';
import { needsRealModels } from '../../../test/support/real';
import { EXPECTED, expectNear } from '../../../test/support/retrieval';
import { MINILM, readFixture } from '../../../test/support/sources';

const { texts, query, documents, longQuery, tokenizerTexts } = EXPECTED;
const REAL = readFixture('real/retrieval.expected.json');

const tokensOf = ({ tokenizer }: Model, text: string) =>
  tokenizer.frame?.(tokenizer.encode(text, { bos: false, parseSpecial: true })).tokens;

describe.each(Object.keys(REAL))('%s', (name) => {
  needsRealModels();

  // The others are 700 MB of downloads.
  test.runIf(`hf:${name}` === MINILM || process.env.TEST_LARGE_MODELS)(
    'agrees with sentence-transformers',
    async () => {
      await using model = await cpu().load(`hf:${name}`);
      const expected = REAL[name];
      expect(tokenizerTexts.map((text: string) => tokensOf(model, text))).toEqual(expected.ids);
      if (expected.scores) {
        expectNear([await rerank(model, query, documents, { truncate: true })], [expected.scores], 1e-4);
        expectNear([await rerank(model, longQuery, [documents[2]], { truncate: true })], [expected.longQuery], 1e-4);
      } else {
        expectNear(await embed(model, texts, { truncate: true }), expected.plain, 1e-5);
      }
    },
  );
});
