import type { Model } from '@tokenstep/core';
import { createPrometheusObserver } from '@tokenstep/telemetry';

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

  toResponse(queued: number): Response {
    const lines = [
      '# HELP tokenstep_server_responses_total Responses, by their HTTP status.',
      '# TYPE tokenstep_server_responses_total counter',
      ...Array.from(
        this.responses,
        ([status, count]) => `tokenstep_server_responses_total{status="${status}"} ${count}`,
      ),
      '# HELP tokenstep_server_queue Choices that are generating or waiting to.',
      '# TYPE tokenstep_server_queue gauge',
      `tokenstep_server_queue ${queued}`,
    ];
    const text = `${this.observer.text()}${lines.join('\n')}\n`;
    return new Response(text, { headers: { 'content-type': this.observer.contentType } });
  }
}
