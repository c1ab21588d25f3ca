import { Candidates } from './candidates';
import { totalMass } from './mass';
import { draw } from './noise';

let isWarm = false;

/**
 * Runs the loops that read a whole row on a short one, once in a process. The engine then compiles them in the
 * background. Otherwise it would interpret them over the first real row, which holds the event loop for 20 ms or more.
 */
export function warmUp(): void {
  if (isWarm) return;
  isWarm = true;
  const row = Float32Array.from({ length: 509 }, (_, token) => ((token * 37) % 101) / 3);
  const candidates = new Candidates();
  for (let round = 0; round < 24; round++) {
    totalMass(candidates.viewRow(row), candidates.peak());
    draw(candidates, { low: 0x7fffffff - round, high: -round });
  }
}
