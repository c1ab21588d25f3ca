import { spawnSync } from 'node:child_process';
import { context, SpanStatusCode, trace as tracing } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { generate, generateMany } from '@tokenstep/core';
import { reply } from '@tokenstep/core/testing';
import {
  createPrometheusObserver,
  createTrace,
  formatPerfetto,
  formatReport,
  type Observer,
} from '@tokenstep/telemetry';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createOpenTelemetryObserver } from '../src/opentelemetry';
import { GENERATION_METRICS, MODEL_METRICS } from '../src/outputs/metrics';
import { rig } from './rig';

/** One generation of 50.25 ms with a draft, and one that fails after 13 ms. */
async function twoGenerations(observer: Observer, options: Parameters<typeof rig>[0] = {}) {
  const { model, drafter, failing, telemetry } = await rig({ observers: [observer], modelName: 'tiny', ...options });
  await generate(model, { prompt: 'a?', maxTokens: 20, drafter: drafter('elx'), draftLength: 4, telemetry });
  failing.add(5);
  await expect(generate(model, { prompt: 'b?', telemetry })).rejects.toThrow('injected');
  return model;
}

describe('OpenTelemetry', () => {
  class Reader extends MetricReader {
    protected override async onForceFlush() {}
    protected override async onShutdown() {}
  }

  function sdk(tokenSpans = false) {
    const exporter = new InMemorySpanExporter();
    const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
    const reader = new Reader();
    const meterProvider = new MeterProvider({ readers: [reader] });
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    onTestFinished(() => context.disable());
    const observer = createOpenTelemetryObserver({ tracerProvider, meterProvider, tokenSpans });
    const collect = async () => (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics;
    return { observer, exporter, collect, tracer: tracerProvider.getTracer('caller') };
  }

  const labels = {
    'gen_ai.operation.name': 'text_completion',
    'gen_ai.provider.name': 'tokenstep',
    'gen_ai.request.model': 'tiny',
  };
  const ms = ([seconds, nanoseconds]: [number, number]) => 1000 * seconds + nanoseconds / 1e6;

  test("a generation is a child of the caller's span, and its tokens are its children", async () => {
    const { observer, exporter, tracer } = sdk(true);
    const request = tracer.startSpan('request');
    const ids = { requestId: 'r1', sessionId: 's1' };
    await context.with(tracing.setSpan(context.active(), request), () => twoGenerations(observer, ids));
    const spans = exporter.getFinishedSpans();
    const [tokens, [good, bad]] = [spans.slice(0, 5), spans.slice(5)];

    expect([good, bad].map((span) => [span.name, span.parentSpanContext, span.status.code])).toEqual([
      ['text_completion tiny', request.spanContext(), SpanStatusCode.UNSET],
      ['text_completion tiny', request.spanContext(), SpanStatusCode.ERROR],
    ]);
    expect(ms(good.duration)).toBeCloseTo(50.25, 2);
    expect(good.attributes).toMatchObject({
      ...labels,
      'gen_ai.conversation.id': 's1',
      'gen_ai.request.max_tokens': 20,
      'gen_ai.response.finish_reasons': ['stop'],
      'gen_ai.usage.input_tokens': 2,
      'gen_ai.usage.output_tokens': 5,
      'tokenstep.request.id': 'r1',
      'tokenstep.draft.drafter': 'listed',
      'tokenstep.draft.accepted': 2,
      'tokenstep.phase.prefill_logits.ms': 10,
    });
    expect(bad.attributes['error.type']).toBe('BACKEND_FAILED');
    expect(JSON.stringify(spans.map(({ attributes, status }) => [attributes, status]))).not.toMatch(
      /hello|a\?|injected"|token\.id/,
    );

    expect(tokens.map((span) => span.parentSpanContext)).toEqual(Array(5).fill(good.spanContext()));
    expect(tokens[3].attributes).toEqual({
      'tokenstep.token.index': 3,
      'tokenstep.token.batch_rows': 4,
      'tokenstep.token.wait_ms': 0,
      'tokenstep.token.compute_ms': 10,
      'tokenstep.token.origin': 'correction',
    });
    expect([ms(tokens[3].startTime) - ms(good.startTime), ms(tokens[3].duration)]).toEqual([
      expect.closeTo(15.25, 2),
      expect.closeTo(10.5, 2),
    ]);
  });

  test('token spans and content are for those who ask', async () => {
    const { observer, exporter } = sdk();
    await twoGenerations(observer, { includeContent: true });
    const [good, bad, ...others] = exporter.getFinishedSpans();
    expect([others, bad.status.message]).toEqual([[], expect.stringContaining('injected')]);
    expect(JSON.parse(good.attributes['gen_ai.output.messages'] as string)).toEqual([
      { role: 'assistant', parts: [{ type: 'text', content: 'hello' }], finish_reason: 'stop' },
    ]);
  });

  test("metrics arrive, with a model's counters while it is watched", async () => {
    const { observer, collect } = sdk();
    const model = await twoGenerations(observer);
    const unwatch = observer.watch('tiny', model);
    const points = async (name: string) =>
      (await collect()).find(({ descriptor }) => descriptor.name === name)?.dataPoints;
    expect(await points('gen_ai.client.operation.duration')).toMatchObject([
      {
        attributes: labels,
        value: { count: 1, sum: 0.05025, buckets: { boundaries: expect.arrayContaining([0.01, 81.92]) } },
      },
      { attributes: { 'error.type': 'BACKEND_FAILED' }, value: { count: 1, sum: 0.013 } },
    ]);
    const inference = (name: string) => points(`gen_ai.client.inference.${name}`);
    const [now, earlier] = [await inference('duration'), await points('gen_ai.client.operation.duration')];
    expect(now).toMatchObject((earlier ?? []).map(({ attributes, value }) => ({ attributes, value })));
    const text = { 'gen_ai.token.modality': 'text' };
    expect(await inference('usage.input_tokens')).toMatchObject([{ attributes: text, value: 4 }]);
    expect(await inference('usage.output_tokens')).toMatchObject([{ attributes: text, value: 5 }]);
    expect(await inference('operation.output_tokens')).toMatchObject([
      { value: { sum: 5 } },
      { attributes: { 'error.type': 'BACKEND_FAILED' }, value: { sum: 0 } },
    ]);
    expect(await points('gen_ai.client.token.usage')).toMatchObject([
      { attributes: { 'gen_ai.token.type': 'input' }, value: { sum: 4 } },
      { attributes: { 'gen_ai.token.type': 'output' }, value: { sum: 5 } },
    ]);
    expect(await points('gen_ai.server.time_to_first_token')).toMatchObject([{ value: { count: 1, sum: 0.013 } }]);
    expect(await points('tokenstep.draft.tokens')).toMatchObject([{ value: 2 }, { value: 1 }]);
    expect(await points('tokenstep.rows')).toMatchObject([
      { attributes: { 'gen_ai.request.model': 'tiny' }, value: 8 },
    ]);
    unwatch();
    await generate(model, { prompt: 'c?' });
    expect((await points('tokenstep.rows'))?.[0].value ?? 8).toBe(8);
  });
});

describe('Prometheus', () => {
  test('the text has sums, cumulative buckets, and counters while a model is watched', async () => {
    const observer = createPrometheusObserver();
    const unwatch = observer.watch('tiny', await twoGenerations(observer));
    const model = 'gen_ai_request_model="tiny"';
    const labels = `gen_ai_operation_name="text_completion",gen_ai_provider_name="tokenstep",${model}`;
    expect(observer.text().split('\n')).toEqual(
      expect.arrayContaining([
        '# TYPE gen_ai_client_operation_duration_seconds histogram',
        `gen_ai_client_operation_duration_seconds_bucket{${labels},le="0.04"} 0`,
        `gen_ai_client_operation_duration_seconds_bucket{${labels},le="0.08"} 1`,
        `gen_ai_client_operation_duration_seconds_bucket{${labels},le="+Inf"} 1`,
        `gen_ai_client_operation_duration_seconds_sum{${labels},error_type="BACKEND_FAILED"} 0.013`,
        `gen_ai_client_token_usage_count{${labels},gen_ai_token_type="input"} 2`,
        `tokenstep_generations_total{${labels},finish_reason="error"} 1`,
        `tokenstep_phase_time_seconds_total{${labels},phase="prefillLogits"} 0.02`,
        `tokenstep_steps_total{${model},outcome="succeeded"} 4`,
        `tokenstep_batches_total{${model},max_rows="4"} 1`,
        `tokenstep_engine_hold_seconds_total{${model}} 0.05`,
      ]),
    );
    unwatch();
    expect(observer.text()).not.toContain('tokenstep_steps_total');
  });

  test('promtool accepts every metric, with an awkward name for the model', async ({ skip }) => {
    const check = (input: string) => spawnSync('promtool', ['check', 'metrics'], { input, encoding: 'utf8' });
    skip(!process.env.CI && check('').error !== undefined, 'promtool is not on the PATH: it comes with Prometheus');
    const observer = createPrometheusObserver();
    const modelName = 'C:\\models\\"é"\n.gguf';
    const model = await twoGenerations(observer, { modelName });
    // Cached tokens are counted only once there are some.
    const { model: caching, telemetry } = await rig({ observers: [observer], modelName });
    for (let turn = 0; turn < 2; turn++) await generate(caching, { prompt: 'a'.repeat(40), maxTokens: 1, telemetry });
    const operations = [{ entry: 'main', index: 0, name: 'embed hidden', ms: 1e-7 }];
    observer.watch(modelName, { ...model, counters: () => ({ ...model.counters(), operations }) });
    expect(observer.text().match(/^# TYPE/gm)).toHaveLength(GENERATION_METRICS.length + MODEL_METRICS.length);
    const { error, status, stderr } = check(observer.text());
    expect([error, status, stderr]).toEqual([undefined, 0, '']);
    expect(check(observer.text().replaceAll('\\"', '"')).status).not.toBe(0);
  });
});

describe('a trace', () => {
  test("has a process for each generation, whose phases lie in order inside it, on the clock's microseconds", async () => {
    const { model, trace, telemetry } = await rig({ requestId: 'r1' });
    await generateMany(model, { prompt: 'a?', n: 2, maxTokens: 2, signals: true, telemetry });
    const events: Record<string, never>[] = JSON.parse(formatPerfetto(trace)).traceEvents;
    const of = (pid: number, ph: string) => events.filter((event) => event.pid === pid && event.ph === ph);
    expect(of(2, 'M')[0]).toMatchObject({ name: 'process_name', args: { name: 'scripted, r1, completion 1' } });
    expect(of(1, 'X').map(({ name, ts, dur }) => `${name} ${ts - 1e6}+${dur}`)).toEqual([
      'generation 0+34000',
      'tokenize 0+3000',
      'prefillState 3000+10000',
      'prefillLogits 13000+10000',
      'detokenize 23000+250',
      'decode 23500+10000',
      'detokenize 33500+250',
    ]);
    expect([of(2, 'i').length, of(2, 'C').length]).toEqual([2, 2]);
  });

  test('that is full counts what it drops, and keeps the profile', async () => {
    const small = createTrace({ maxRecords: 3 });
    const { model, trace, telemetry } = await rig({ observers: [small] });
    await generate(model, { prompt: 'a?', telemetry });
    const [{ slices, tokens, profile }] = trace.generations;
    expect(small.generations).toMatchObject([{ slices: slices.slice(0, 2), tokens: [], profile }]);
    expect(small.dropped).toBe(slices.length + tokens.length - 2);
    expect(formatReport(small)).toContain(`lacks ${small.dropped} records`);
  });

  test('makes a report in which text stays text, with drafts, colours and alternatives', async () => {
    const markup = `</p><script>alert("é&amp;'")</script>\r`;
    const { model, drafter, trace, telemetry } = await rig({
      script: reply(markup, '?'),
      includeContent: true,
      modelName: '<img>',
    });
    await generate(model, {
      prompt: '<b>?',
      drafter: drafter('/pq'),
      draftLength: 3,
      signals: true,
      logprobs: 3,
      telemetry,
    });
    const html = formatReport(trace);
    expect(html).not.toMatch(/<(script|img|b)>|https?:|\r/);
    const unescape = (text: string) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));
    const tokens = [
      ...html.matchAll(/<span class="token (\w+)" style="--heat:([\d.]+)" data-tip="([^"<]*)">([^<]*)</g),
    ];
    expect(tokens.map((match) => unescape(match[4])).join('')).toBe(markup);
    expect(tokens.slice(0, 5).map((match) => match[1])).toEqual(['plain', 'draft', 'draft', 'correction', 'plain']);
    expect(unescape(tokens[0][3])).toMatch(/^token 0, entropy 0.00, margin [\d.]+\n>100.0% "<"(\n {3}0.0% ".+"){2}$/);
    expect(html).toContain('<span>verify</span><svg');
  });
});
