// The checks that need a GPU, for any runner: vitest gives them the emulator, and `npm run test:gpu` the real thing.
import assert from 'node:assert/strict';
import { basename } from 'node:path';
import { cpu, supportedIsas } from '@tokenstep/backend-cpu';
import { cuda } from '@tokenstep/backend-cuda';
import { crossCheck, type LoadOptions, type Model } from '@tokenstep/core';
import { conformanceSuite, type ConformanceCheck } from '@tokenstep/core/testing';
import { AWKWARD_SHAPES, FORMATS, randomLlama, type RandomShape } from '../../../../test/support/random-model';
import { ARCHITECTURES, fixture } from '../../../../test/support/sources';
import { loadAddon as loadCpuAddon } from '../../../backend-cpu/src/addon';
import { loadAddon } from '../../src/addon';
import { OPERATION_NAMES } from '../../src/self-check/probes';
import { runProbes } from '../../src/self-check/run-probes';
import scalarHashes from '../../src/self-check/scalar-hashes.json';
import * as candidates from './candidates';
import * as chunks from './chunks';
import { assertAdaptedVectors, assertSameScores, assertSameVectors } from './encoders';
import { assertHalvesMakeWhole } from './entries';
import * as loops from './loops';
import { assertScans, loadPlan, PLANS } from './plans';
import { assertSameRows } from './same-rows';
import * as variants from './variants';
import { withFile } from './with-file';

const mixed = { hidden: 256, feedForward: 256, heads: 4, keyHeads: 2, headSize: 64 };
const SHAPES: Record<string, RandomShape> = {
  ...AWKWARD_SHAPES,
  'wide heads': { hidden: 32, feedForward: 32, heads: 2, keyHeads: 1, headSize: 288, formats: ['q8_0'] },
  'many query heads': { hidden: 32, feedForward: 32, heads: 20, keyHeads: 2, headSize: 8, formats: ['q4_0'] },
  'the first formats at once': { ...mixed, formats: FORMATS.slice(0, 11) },
  'the next formats at once': { ...mixed, formats: FORMATS.slice(11, 22) },
  'the other formats at once': { ...mixed, formats: FORMATS.slice(22) },
};

type Comparison = (model: Model, reference: Model) => Promise<void>;

const quantized = (index: number) => ({ quantize: ([undefined, 'q8_0', 'q4_0'] as const)[index % 3] });
const named = (checks: Record<string, () => Promise<void>>) =>
  Object.entries(checks).map(([name, run]) => ({ name, run }));

/** Kernels on their own, in plans made by hand. */
export function kernelChecks(): ConformanceCheck[] {
  const gpu = loadAddon().createDevice(0);
  const reference = loadCpuAddon().createDevice(supportedIsas().length - 1, 1);
  return [
    ...named({
      'every probe of the self-check passes': async () =>
        assert.deepEqual((await runProbes(gpu, [...OPERATION_NAMES, ...FORMATS])).hashes, scalarHashes),
      "every candidate kernel has the CPU's bits": () => candidates.assertEveryCandidate(gpu, reference),
      "a tuned plan has the CPU's bits": () => candidates.assertTunedPlan(gpu, reference),
      "reductions are core's": () => assertScans(gpu),
      "snapshots and inputs have the CPU's bits": async () =>
        assert.deepEqual(await assertHalvesMakeWhole(gpu), await assertHalvesMakeWhole(reference)),
    }),
    ...Object.entries(PLANS).map(([name, operations]) => ({
      name: `${name} has the CPU's bits`,
      async run() {
        await using model = await loadPlan(gpu, operations);
        await using other = await loadPlan(reference, operations);
        await assertSameRows(model, other);
      },
    })),
  ];
}

/** Whole models, beside the CPU backend. */
export function modelChecks(): ConformanceCheck[] {
  const gpu = cuda();
  const onBoth = async (source: string, compare: Comparison, options?: LoadOptions) => {
    await using model = await gpu.load(source, options);
    await using reference = await cpu({ threads: 1 }).load(source, options);
    assert.deepEqual(model.info, reference.info);
    await compare(model, reference);
  };
  const checked = async (source: string, use: (model: Model) => Promise<void>, options?: LoadOptions) => {
    await using model = await crossCheck(gpu, cpu({ threads: 1 })).load(source, options);
    await use(model);
  };
  const withDraftHead = (name: string) =>
    checked(fixture('draft-heads/target'), loops.assertHeadRows, { draftHead: fixture(`draft-heads/${name}`) });
  const onLlama = (compare: Comparison) => () => onBoth(fixture('tiny/llama'), compare, { quantize: 'q8_0' });
  return [
    ...[
      ...ARCHITECTURES,
      'bdh-decay',
      'qwen35moe-rotated.gguf',
      'gemma4moe',
      'granitehybrid',
      'gptoss-mxfp4',
      'deepseek3-fp8',
    ].map((name, index) => ({
      name: `${name} has the CPU's bits`,
      run: () => onBoth(fixture(`tiny/${name}`), assertSameRows, quantized(index + 1)),
    })),
    ...['qwen4moe.gguf', 'gptoss', 'gemma4'].map((name) => ({
      name: `${name} has the CPU's bits on the least budget for weights`,
      async run() {
        const source = fixture(`tiny/${name}`);
        await using reference = await cpu({ threads: 1 }).load(source);
        await using model = await gpu.load(source, { weightBudget: reference.info.leastWeightBytes });
        assert.deepEqual(model.info, reference.info);
        await assertSameRows(model, reference);
        assert.ok(model.counters().weightReads.bytes > 0);
      },
    })),
    ...['bert', 'xlm-roberta.gguf', 'qwen3'].map((name, index) => ({
      name: `the vectors of ${name} have the CPU's bits`,
      run: () => onBoth(fixture(`retrieval/${name}`), assertSameVectors, quantized(index)),
    })),
    {
      name: "a cross-encoder's scores have the CPU's bits",
      run: () => onBoth(fixture('retrieval/bert-reranker'), assertSameScores),
    },
    {
      name: "the vectors of an encoder's variant have the CPU's bits",
      run: () => onBoth(fixture('retrieval/bert'), assertAdaptedVectors),
    },
    ...Object.entries(SHAPES).map(([name, shape]) => ({
      name: `a model of ${name} has the CPU's bits`,
      run: async () => withFile(await randomLlama(shape), (path) => onBoth(path, assertSameRows)),
    })),
    ...['gemma3', 'gptoss', 'deepseek3', 'qwen4moe', 'llama'].map((name) => ({
      name: `${name} has the CPU's bits with attention by tiles`,
      run: () => candidates.withTiledAttention(() => onBoth(fixture(`tiny/${name}`), assertSameRows)),
    })),
    ...['wide heads', 'many query heads'].map((name) => ({
      name: `a model of ${name} has the CPU's bits with attention by tiles`,
      run: async () =>
        withFile(await randomLlama(SHAPES[name]), (path) =>
          candidates.withTiledAttention(() => onBoth(path, assertSameRows)),
        ),
    })),
    ...named({
      "generations have the CPU's tokens": onLlama(loops.assertSameTokens),
      'greedy and top-k decoding copy no vocabulary row': onLlama(loops.assertNoRowIsCopied),
      "greedy chunks have the CPU's bits": onLlama(chunks.assertGreedyChunks),
      'a chunk guesses what the sampler draws': onLlama(chunks.assertDrawsAreGuessed),
      'a chunk ends early for a step that waits': onLlama(chunks.assertChunksGiveWay),
      'generations run in chunks by default': onLlama(chunks.assertChunksByDefault),
      'generations of a recurrent model run in chunks by default': () =>
        onBoth(fixture('tiny/qwen35'), chunks.assertChunksByDefault),
      'operations can be timed': onLlama(loops.assertOperationsAreTimed),
      "a prediction head's drafts have the CPU's bits": () =>
        checked(fixture('tiny/qwen35'), loops.assertHeadDrafts, { mtp: true }),
      "EAGLE-3's drafts have the CPU's bits": () => withDraftHead('eagle3'),
      "DFlash's drafts have the CPU's bits": () => withDraftHead('dflash'),
      "many variants in a batch have the CPU's bits": () =>
        checked(fixture('tiny/llama'), variants.assertManyVariants, { quantize: 'q8_0' }),
      "variants with biases have the CPU's bits": () => checked(fixture('tiny/gpt2'), variants.assertAdaptedBiases),
      "variants of a high rank have the CPU's bits": async () =>
        withFile(await randomLlama(AWKWARD_SHAPES['rows that are not whole pieces']), (path) =>
          checked(path, variants.assertWideAdapters),
        ),
    }),
  ];
}

export function conformanceChecks(): ConformanceCheck[] {
  const gpu = cuda();
  const sources = [...ARCHITECTURES.map((name) => `tiny/${name}`), 'retrieval/bert'];
  return sources.flatMap((source, index) =>
    conformanceSuite(() => gpu.load(fixture(source), quantized(index)), index).map((check) => ({
      ...check,
      name: `${basename(source)}: ${check.name}`,
    })),
  );
}
