// npx tsx packages/models/test/published/plans.ts <folder that plans.py wrote>
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { openModel } from '@tokenstep/models';

for (const name of readdirSync(process.argv[2])) {
  try {
    const { info, plan } = await openModel(join(process.argv[2], name));
    const caches = plan.cacheGroups.map(({ kind, parts }) => `${parts.length} ${kind}`).join(', ');
    console.log(
      `${name}: ${info.layers} layers, ${(info.parameters / 1e9).toFixed(1)} billion weights, caches: ${caches}`,
    );
  } catch (error) {
    console.log(`${name}: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}
