import type { Model } from '@tokenstep/core';
import { createPrometheusObserver } from '@tokenstep/telemetry';
import type { Roster } from './roster';

/** What `/metrics` serves: telemetry's metrics of generations and models, and the server's own. */
export class Metrics {
  readonly observer = createPrometheusObserver();
  private readonly responses = new Map<number, number>();
  private readonly unwatchers = new Map<string, () => void>();

  watch(name: string, model: Model | undefined): void {
    this.unwatchers.get(name)?.();
    if (model) this.unwatchers.set(name, this.observer.watch(name, model));
    else this.unwatchers.delete(name);
  }

  count({ status }: Response): void {
    this.responses.set(status, (this.responses.get(status) ?? 0) + 1);
  }

  toResponse(roster: Roster): Response {
    const { queued, running, models } = roster;
    const utilization = Math.max(0, ...models.map((model) => model.capacity().cacheUtilization));
    const lines = [
      '# HELP tokenstep_server_responses_total Responses, by their HTTP status.',
      '# TYPE tokenstep_server_responses_total counter',
      ...Array.from(
        this.responses,
        ([status, count]) => `tokenstep_server_responses_total{status="${status}"} ${count}`,
      ),
      ...gauge('queue', 'Choices that are generating or waiting to.', queued),
      // The model server protocol of the Gateway API Inference Extension asks for these three.
      ...gauge('requests_waiting', 'Choices of the requests that have no token yet.', queued - running),
      ...gauge('requests_running', 'Choices of the requests that have one.', running),
      ...gauge(
        'kv_cache_utilization',
        "The share of the cache's memory that is held, for the fullest model.",
        utilization,
      ),
    ];
    const text = `${this.observer.text()}${lines.join('\n')}\n`;
    return new Response(text, { headers: { 'content-type': this.observer.contentType } });
  }
}

function gauge(name: string, help: string, value: number): string[] {
  const metric = `tokenstep_server_${name}`;
  return [`# HELP ${metric} ${help}`, `# TYPE ${metric} gauge`, `${metric} ${value}`];
}
