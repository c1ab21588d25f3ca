import type { DeviceWork } from '@tokenstep/core/authoring';
import { buffersOf, type Operation, type Plan } from '@tokenstep/models';

/** How many counters come before the times of the operations, in `NativeResult.work`. */
export const WORK_COUNTERS = 9;

/** `NativeResult.work` for a run of `entry`. */
export function readWork(values: Float64Array, plan: Plan, entry: string): DeviceWork {
  const { operations } = plan.entries[entry];
  return {
    hostSyncs: values[0],
    toDevice: { bytes: values[1], ms: values[2] },
    fromDevice: { bytes: values[3], ms: values[4] },
    weightReads: { hits: values[5], misses: values[6], bytes: values[7], waitMs: values[8] },
    operations: Array.from(values.subarray(WORK_COUNTERS), (ms, index) => {
      return { entry, index, name: index < operations.length ? describe(operations[index]) : 'reductions', ms };
    }),
  };
}

function describe(operation: Operation): string {
  return `${operation.op} ${buffersOf(operation).written.join(', ') || 'cache'}`;
}
