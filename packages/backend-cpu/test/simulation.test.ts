import { openModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import { fixture } from '../../../test/support/sources';
import { simulate } from '../../core/test/simulation/simulate';
import { nativeEngine } from '../../native/src/engine';
import { loadAddon } from '../src/addon';

test.for(['gemma3', 'phi3', 'bdh', 'qwen35moe'])('random calls on %s keep the contract', async (name) => {
  const { plan, info } = await openModel(fixture(`tiny/${name}`), { mtp: name === 'qwen35moe' });
  const addon = loadAddon();
  const device = addon.createDevice(addon.isas.length - 1, 2);
  const seen = await simulate(async () => {
    const program = await device.compile(plan);
    await Promise.all(plan.weights.map((_, index) => program.loadWeight(index)));
    return { engine: nativeEngine(program, plan), vocabSize: info.vocabSize };
  }, 8);
  expect(['aborted', 'preemptions', 'OUT_OF_MEMORY'].filter((outcome) => !seen[outcome])).toEqual([]);
});
