import { readFileSync } from 'node:fs';
import { Deployment } from 'kubernetes-models/apps/v1';
import { PodDisruptionBudget } from 'kubernetes-models/policy/v1';
import { Service } from 'kubernetes-models/v1';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { serveCommand } from '../../cli/src/serve';

const text = readFileSync(new URL('../../../deploy/kubernetes.yaml', import.meta.url), 'utf8');
const read = (yaml: string) => parseAllDocuments(yaml).map((document) => document.toJS());

/** The schemas let unknown fields pass, and a misspelt probe is one. So this notes the fields that they never read. */
function watched(value: unknown, path: string, unread: Set<string>): unknown {
  if (typeof value !== 'object' || value === null) return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [key, inner] of Object.entries(value)) {
    const child = watched(inner, `${path}.${key}`, unread);
    unread.add(`${path}.${key}`);
    Object.defineProperty(copy, key, { enumerable: true, get: () => (unread.delete(`${path}.${key}`), child) });
  }
  return copy;
}

function validate(yaml: string) {
  const unread = new Set<string>();
  const kinds = [Deployment, Service, PodDisruptionBudget];
  read(yaml).forEach((manifest, at) => kinds[at].prototype.validate.call(watched(manifest, manifest.kind, unread)));
  if (unread.size > 0) throw new Error(`Unknown fields: ${[...unread].join(', ')}`);
}

test("the manifests fit Kubernetes' schemas, which a wrong type or name does not", () => {
  validate(text);
  expect(() => validate(text.replace('replicas: 2', 'replicas: two'))).toThrow(/replicas must be integer/);
  expect(() => validate(text.replace('livenessProbe', 'livelinessProbe'))).toThrow(/Unknown fields.*livelinessProbe/);
});

test('the command is one that the command line takes, and the probes and the Service find its port', () => {
  const [{ spec }, service] = read(text);
  const [{ args, ports, startupProbe, readinessProbe, livenessProbe }] = spec.template.spec.containers;
  const command = serveCommand();
  expect(command.parseOptions(args).unknown).toEqual([]);
  expect(ports).toEqual([{ name: service.spec.ports[0].targetPort, containerPort: command.opts().port }]);
  expect(service.spec.selector).toEqual(spec.template.metadata.labels);
  for (const { httpGet } of [startupProbe, readinessProbe, livenessProbe])
    expect(httpGet).toEqual({ path: '/health', port: ports[0].name });
});
