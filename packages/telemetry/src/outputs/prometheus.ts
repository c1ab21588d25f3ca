import type { Model } from '@tokenstep/core';
import type { Observer } from '../observer';
import { GENERATION_METRICS, generationLabels, MODEL_METRICS, modelLabels, readModel, samplesOf } from './metrics';
import type { Labels, Metric } from './metrics';

/** Sums up the generations that it observes, and the counters of some models, for Prometheus to scrape. */
export interface PrometheusObserver extends Observer {
  /** The `Content-Type` to serve `text` with. */
  readonly contentType: string;
  /** The metrics as they are now, in Prometheus' text format. */
  text(): string;
  /** Adds a model's counters, under a name that no other has. Gives the function that takes them away again. */
  watch(modelName: string, model: Model): () => void;
}

/** Makes a {@link PrometheusObserver}, for every generation to share. */
export function createPrometheusObserver(): PrometheusObserver {
  const models = new Map<string, Model>();
  const families = GENERATION_METRICS.map((metric) => new Family(metric));
  return {
    contentType: 'text/plain; version=0.0.4; charset=utf-8',
    onProfile(profile) {
      for (const family of families) family.add(profile, generationLabels(profile.generation));
    },
    text() {
      const current = MODEL_METRICS.map((metric) => new Family(metric));
      for (const [name, model] of models) {
        const reading = readModel(model);
        for (const family of current) family.add(reading, modelLabels(name));
      }
      return [...families, ...current].map((family) => family.text()).join('');
    },
    watch(modelName, model) {
      models.set(modelName, model);
      return () => {
        if (models.get(modelName) === model) models.delete(modelName);
      };
    },
  };
}

const UNIT_SUFFIXES: Partial<Record<string, string>> = { s: '_seconds', By: '_bytes' };

/** The series of one metric. A histogram's buckets, sum and count are each a series that only grows. */
class Family<Source> {
  private readonly name: string;
  private readonly series = new Map<string, number>();

  constructor(private readonly metric: Metric<Source>) {
    const { name, unit, kind } = metric;
    this.name = name.replaceAll('.', '_') + (UNIT_SUFFIXES[unit] ?? '') + (kind === 'counter' ? '_total' : '');
  }

  add(source: Source, shared: Labels): void {
    const { buckets } = this.metric;
    for (const [value, labels] of samplesOf(this.metric, source, shared)) {
      const pairs = formatLabels(labels);
      if (!buckets) {
        this.increase(`{${pairs}}`, value);
        continue;
      }
      for (const bound of buckets) this.increase(`_bucket{${pairs},le="${bound}"}`, Number(value <= bound));
      this.increase(`_bucket{${pairs},le="+Inf"}`, 1);
      this.increase(`_sum{${pairs}}`, value);
      this.increase(`_count{${pairs}}`, 1);
    }
  }

  text(): string {
    const { name, metric, series } = this;
    if (series.size === 0) return '';
    const lines = Array.from(series, ([key, value]) => `${name}${key} ${value}\n`);
    return `# HELP ${name} ${metric.description}\n# TYPE ${name} ${metric.kind}\n${lines.join('')}`;
  }

  private increase(key: string, amount: number): void {
    this.series.set(key, (this.series.get(key) ?? 0) + amount);
  }
}

function formatLabels(labels: Labels): string {
  const escape = (value: string): string => value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');
  return Object.entries(labels)
    .map(([name, value]) => `${name.replaceAll('.', '_')}="${escape(value)}"`)
    .join(',');
}
