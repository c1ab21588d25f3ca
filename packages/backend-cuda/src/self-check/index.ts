import { log, reduce, TokenstepError } from '@tokenstep/core';
import type { NativeDevice } from '@tokenstep/native';
import { probesFor } from './probes';
import { runProbes, SCAN, type ProbeResults } from './run-probes';
import scalarHashes from './scalar-hashes.json';

/**
 * A device that, before it first uses a kernel for a model, compares it with the scalar CPU build. That build's results
 * are in scalar-hashes.json, which test/self-check.test.ts writes and keeps true.
 */
export function selfChecking(device: NativeDevice, deviceName: string): NativeDevice {
  const passed = new Set<string>();
  return {
    freeBytes: () => device.freeBytes(),
    async compile(plan, offload) {
      const names = probesFor(plan).filter((name) => !passed.has(name));
      const wrong = names.length > 0 ? disagreements(await runProbes(device, names)) : [];
      if (wrong.length > 0) {
        throw new TokenstepError(
          'BACKEND_MISMATCH',
          `${deviceName} does not give the CPU's bits for ${wrong.join(', ')}: update its driver, check it for faults, or use the CPU backend.`,
        );
      }
      for (const name of names) passed.add(name);
      return device.compile(plan, offload);
    },
  };
}

function disagreements({ hashes, rows }: ProbeResults): string[] {
  const expected: Record<string, string> = scalarHashes;
  const scansAgree = rows.every(isScanRight);
  return [
    ...Object.keys(hashes).filter((name) => hashes[name] !== expected[name]),
    ...(scansAgree ? [] : ['reductions']),
  ];
}

function isScanRight({ logits, scan: [mass, moment, , ...best] }: ProbeResults['rows'][number]): boolean {
  const { topK, entropy } = reduce(logits, { topK: SCAN.topK, entropy: true });
  const listsAgree = topK.every(({ token, logit }, rank) => best[2 * rank] === token && best[2 * rank + 1] === logit);
  return listsAgree && log(mass) - moment / mass === entropy;
}
