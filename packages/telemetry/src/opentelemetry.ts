/**
 * Spans and metrics under OpenTelemetry's `gen_ai` conventions. Only this entry point needs `@opentelemetry/api`.
 *
 * @example
 * ```ts
 * import { createTelemetry } from '@tokenstep/telemetry';
 * import { createOpenTelemetryObserver } from '@tokenstep/telemetry/opentelemetry';
 *
 * export const telemetry = createTelemetry({ observers: [createOpenTelemetryObserver()], modelName: 'smollm2' });
 * ```
 *
 * @module @tokenstep/telemetry/opentelemetry
 */
import { context, metrics, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Meter, MeterProvider, Span, Tracer, TracerProvider } from '@opentelemetry/api';
import type { Model } from '@tokenstep/core';
import { checkOptionNames } from '@tokenstep/core/authoring';
import type { GenerationInfo } from './generation-info';
import type { Observer } from './observer';
import { GENERATION_METRICS, generationLabels, MODEL_METRICS, modelLabels } from './outputs/metrics';
import { readModel, samplesOf } from './outputs/metrics';
import { endAttributes, startAttributes, tokenAttributes } from './outputs/span-attributes';
import type { Profile } from './profile';

/** Where spans and metrics go. */
export interface OpenTelemetryOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider;
  /** Default: the global one, which must have been registered by then. */
  meterProvider?: MeterProvider;
  /** Adds a child span for each token. Default: false. */
  tokenSpans?: boolean;
}

/** Gives each generation a span, as a child of the one that is active when it begins, and adds it to the metrics. */
export interface OpenTelemetryObserver extends Observer {
  /** Adds a model's counters to the metrics. Gives the function that takes them away again. */
  watch(modelName: string, model: Model): () => void;
}

const SCOPE = '@tokenstep/telemetry';

/** Makes an {@link OpenTelemetryObserver}, for every generation to share. */
export function createOpenTelemetryObserver(options: OpenTelemetryOptions = {}): OpenTelemetryObserver {
  checkOptionNames('createOpenTelemetryObserver', options, {
    tracerProvider: true,
    meterProvider: true,
    tokenSpans: true,
  });
  const { tracerProvider = trace.getTracerProvider(), meterProvider = metrics.getMeterProvider() } = options;
  const spans = spanObserver(tracerProvider.getTracer(SCOPE), options.tokenSpans);
  const meter = meterProvider.getMeter(SCOPE);
  const instruments = generationInstruments(meter);
  return {
    ...spans,
    onProfile(profile) {
      spans.onProfile?.(profile);
      for (const record of instruments) record(profile);
    },
    watch: (modelName, model) => watchModel(meter, modelName, model),
  };
}

function spanObserver(tracer: Tracer, tokenSpans = false): Observer {
  // Records count from the generation's start, and spans from the epoch.
  const running = new WeakMap<GenerationInfo, { span: Span; epochMs: number }>();
  return {
    onStart(generation) {
      const attributes = startAttributes(generation);
      const name = `${generationLabels(generation)['gen_ai.operation.name']} ${generation.modelName}`;
      const epochMs = Date.now();
      const span = tracer.startSpan(name, { kind: SpanKind.INTERNAL, startTime: epochMs, attributes });
      running.set(generation, { span, epochMs });
    },
    onToken(token, generation) {
      const parent = running.get(generation);
      if (!tokenSpans || !parent?.span.isRecording()) return;
      const details = { startTime: parent.epochMs + token.startMs, attributes: tokenAttributes(token) };
      tracer
        .startSpan('token', details, trace.setSpan(context.active(), parent.span))
        .end(parent.epochMs + token.endMs);
    },
    onProfile(profile) {
      const { span, epochMs = 0 } = running.get(profile.generation) ?? {};
      span?.setAttributes(endAttributes(profile));
      if (profile.errorType) span?.setStatus({ code: SpanStatusCode.ERROR, message: profile.content?.errorMessage });
      span?.end(epochMs + profile.totalMs);
    },
  };
}

function generationInstruments(meter: Meter): ((profile: Profile) => void)[] {
  return GENERATION_METRICS.map((metric) => {
    const { name, unit, description, buckets } = metric;
    const instrument = buckets
      ? meter.createHistogram(name, { unit, description, advice: { explicitBucketBoundaries: [...buckets] } })
      : meter.createCounter(name, { unit, description });
    const add = 'record' in instrument ? instrument.record.bind(instrument) : instrument.add.bind(instrument);
    return (profile) => {
      for (const [value, labels] of samplesOf(metric, profile, generationLabels(profile.generation)))
        add(value, labels);
    };
  });
}

function watchModel(meter: Meter, modelName: string, model: Model): () => void {
  const instruments = MODEL_METRICS.map(({ name, kind, unit, description }) =>
    meter[kind === 'gauge' ? 'createObservableGauge' : 'createObservableCounter'](name, { unit, description }),
  );
  const collect: Parameters<Meter['addBatchObservableCallback']>[0] = (result) => {
    const reading = readModel(model);
    MODEL_METRICS.forEach((metric, index) => {
      for (const sample of samplesOf(metric, reading, modelLabels(modelName)))
        result.observe(instruments[index], ...sample);
    });
  };
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}
