import { checkInteger, checkOptionNames } from '@tokenstep/core/authoring';
import type { GenerationInfo } from '../generation-info';
import type { Observer, PhaseSlice, TokenRecord } from '../observer';
import type { Profile } from '../profile';

/** An observer that keeps its records, for {@link formatPerfetto} and {@link formatReport}. */
export interface Trace extends Observer {
  /** In the order in which they began. */
  readonly generations: readonly TracedGeneration[];
  /** How many generations, slices and tokens came after it was full. */
  readonly dropped: number;
}

/** The records of one generation. */
export interface TracedGeneration {
  /** Which it is. */
  readonly generation: GenerationInfo;
  /** Its phases, in order. */
  readonly slices: readonly PhaseSlice[];
  /** Its tokens, in order. */
  readonly tokens: readonly TokenRecord[];
  /** Present once it has ended. */
  readonly profile?: Profile;
}

/** How much a trace keeps. */
export interface TraceOptions {
  /** The most generations, slices and tokens, all told. A token makes about eight. Default: 500,000. */
  maxRecords?: number;
}

/** Starts an empty {@link Trace}. */
export function createTrace(options: TraceOptions = {}): Trace {
  checkOptionNames('createTrace', options, { maxRecords: true });
  const { maxRecords = 500_000 } = options;
  checkInteger('maxRecords', maxRecords, 1);
  const kept = new Map<GenerationInfo, { slices: PhaseSlice[]; tokens: TokenRecord[]; profile?: Profile }>();
  let records = 0;
  const admit = (): boolean => ++records <= maxRecords;
  return {
    get generations() {
      return Array.from(kept, ([generation, rest]) => ({ generation, ...rest }));
    },
    get dropped() {
      return Math.max(0, records - maxRecords);
    },
    onStart(generation) {
      if (admit()) kept.set(generation, { slices: [], tokens: [] });
    },
    onPhase(slice, generation) {
      if (admit()) kept.get(generation)?.slices.push(slice);
    },
    onToken(token, generation) {
      if (admit()) kept.get(generation)?.tokens.push(token);
    },
    onProfile(profile) {
      const entry = kept.get(profile.generation);
      if (entry) entry.profile = profile;
    },
  };
}

/** What to call a generation in a list of them. */
export function titleOf({ modelName, requestId, completion }: GenerationInfo): string {
  return [modelName, requestId, completion > 0 && `completion ${completion}`].filter(Boolean).join(', ');
}
