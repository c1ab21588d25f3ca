import { cpu } from '@tokenstep/backend-cpu';
import type { LoadOptions } from '@tokenstep/core';
import { openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';

const groupsOf = async (name: string, options?: LoadOptions) =>
  (await openModel(fixture(`tiny/${name}`), options)).plan.cacheGroups.map(({ kind }) => kind);

test('a plan has a group for each rule by which its layers keep things', async () => {
  expect(await groupsOf('llama')).toEqual(['full']);
  expect(await groupsOf('phi3')).toEqual(['window']);
  expect(await groupsOf('gemma3')).toEqual(['full', 'window']);
  expect(await groupsOf('gemma3', { contextLength: 4 })).toEqual(['full']);
  expect(await groupsOf('qwen35', { mtp: true })).toEqual(['full', 'state']);
  expect(await groupsOf('bdh')).toEqual(['state']);
});

test('a model whose layers all slide holds no more for a long text than for a short one', async () => {
  await using model = await cpu({ threads: 1 }).load(fixture('tiny/phi3'));
  const sequence = model.createSequence();
  const held = [];
  for (let length = 0; length + 96 <= model.info.contextLength; length += 96) {
    await sequence.step(Array.from({ length: 96 }, (_, row) => row));
    sequence.commit();
    held.push(model.cacheUsage().bytes);
  }
  expect(held.length).toBeGreaterThan(2);
  expect(new Set(held).size).toBe(1);
});
