import { generate } from '@tokenstep/core';
import { createSampler, minTokens, withProcessor } from '@tokenstep/sampler';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { anyRequest, outcome } from '../../../test/support/requests';
import { wordModel } from '../../../test/support/word-model';

test("the option of generate gives what the sampler's processor gives", async () => {
  const model = await wordModel();
  let lengthened = 0;
  const property = fc.asyncProperty(anyRequest, fc.nat(30), async (given, count) => {
    const request = { ...given, stopTokens: [97] };
    const sampler = withProcessor(request.sampler ?? createSampler({ temperature: 0 }), minTokens(count));
    const result = await generate(model, { ...request, minTokens: count });
    expect(outcome(result)).toEqual(outcome(await generate(model, { ...request, sampler })));
    if (result.tokens.length > (await generate(model, request)).tokens.length) lengthened++;
  });
  await fc.assert(property, { numRuns: 150 });
  expect(lengthened).toBeGreaterThan(20);
});

test('a greedy generation still has no seed, and a bad count is refused', async () => {
  const model = await wordModel();
  expect(await generate(model, { prompt: 'a', minTokens: 3, maxTokens: 3 })).not.toHaveProperty('seed');
  await expectError(generate(model, { prompt: 'a', minTokens: -1 }), 'INVALID_ARGUMENT', /minTokens.* -1/);
});
