/**
 * Where a generation's time went, and how sure the model was. The interfaces that the loop consumes, and the signals,
 * are declared in `@tokenstep/core`, and are exported here too.
 *
 * @example
 * ```ts
 * import { generate, type Model } from '@tokenstep/core';
 * import { createTelemetry, formatProfile, type Observer } from '@tokenstep/telemetry';
 *
 * async function profile(model: Model, prompt: string): Promise<void> {
 *   const printer: Observer = { onProfile: (profile) => console.log(formatProfile(profile)) };
 *   await generate(model, { prompt, maxTokens: 64, telemetry: createTelemetry({ observers: [printer] }) });
 * }
 * ```
 *
 * @module @tokenstep/telemetry
 */
export { readSignals } from '@tokenstep/core';
export type { Counters, Hook, Phase, Recorder, Telemetry, TokenEvent, TokenSignals } from '@tokenstep/core';
export { createTelemetry, type TelemetryOptions } from './create-telemetry';
export type { GenerationInfo, SpeculationSettings } from './generation-info';
export type { Observer, PhaseSlice } from './observer';
export type { SignalRecord, TokenContent, TokenRecord } from './observer';
export { formatPerfetto } from './outputs/perfetto';
export { createPrometheusObserver, type PrometheusObserver } from './outputs/prometheus';
export { formatReport } from './outputs/report';
export { formatProfile } from './outputs/table';
export { createTrace, type Trace, type TracedGeneration, type TraceOptions } from './outputs/trace';
export type { PhaseTotals, Profile, Spread } from './profile';
export { onDrift, onUncertainStart, type DriftOptions, type UncertainStartOptions } from './triggers';
