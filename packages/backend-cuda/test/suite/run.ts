// Runs the checks whose names match the argument, on whatever `cuda()` finds.
import { cpu } from '@tokenstep/backend-cpu';
import { cuda } from '@tokenstep/backend-cuda';
import { conformanceChecks, kernelChecks, modelChecks } from '.';

const { device } = cuda();
const pattern = new RegExp(process.argv[2] ?? '');
const checks = [...kernelChecks(), ...modelChecks(), ...conformanceChecks()].filter(({ name }) => pattern.test(name));
let failures = 0;
for (const { name, run } of checks) {
  await run().catch((error) => console.log(`FAILED ${++failures}: ${name}: ${error.message}`));
}
console.log(
  `${checks.length - failures} of ${checks.length} checks passed on ${device.name}, beside the CPU's ${cpu().isa}.`,
);
process.exitCode = failures > 0 || checks.length === 0 ? 1 : 0;
