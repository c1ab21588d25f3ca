import { readFileSync } from 'node:fs';
import { Deployment } from 'kubernetes-models/apps/v1';
import { PodDisruptionBudget } from 'kubernetes-models/policy/v1';
import { Pod, Service } from 'kubernetes-models/v1';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { serveCommand } from '../../cli/src/serve';
import { stageCommand } from '../../cli/src/stage';
import { createHandler } from '../src';

const deployed = (name: string) => readFileSync(new URL(`../../../deploy/${name}`, import.meta.url), 'utf8');
const text = deployed('kubernetes.yaml');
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

test('the pods of a split fit the schemas and the commands, and the router finds their port and their metrics', async () => {
  const { size, leaderTemplate, workerTemplate } = read(deployed('stages.yaml'))[0].spec.leaderWorkerTemplate;
  const unread = new Set<string>();
  for (const template of [leaderTemplate, workerTemplate])
    Pod.prototype.validate.call(watched({ apiVersion: 'v1', kind: 'Pod', ...template }, 'Pod', unread));
  expect([...unread]).toEqual([]);

  const [serve, stage] = [serveCommand(), stageCommand()];
  expect(serve.parseOptions(leaderTemplate.spec.containers[0].args).unknown).toEqual([]);
  expect(stage.parseOptions(workerTemplate.spec.containers[0].args).unknown).toEqual([]);
  const workers = Array.from(
    { length: size - 1 },
    (_, at) => `$(POD)-${at + 1}.tokenstep-split.$(NAMESPACE):${stage.opts().port}`,
  );
  expect(serve.opts().split).toEqual(['cpu', ...workers].map((place) => ({ place })));

  const { modelServers, epp } = read(deployed('router-values.yaml'))[0].router;
  expect(modelServers).toEqual({
    matchLabels: leaderTemplate.metadata.labels,
    targetPorts: [{ number: serve.opts().port }],
  });
  const handler = createHandler({ models: {}, apiKey: 'key', publicMetrics: serve.opts().publicMetrics });
  const metrics = await (await handler(new Request('http://localhost/metrics'))).text();
  const names = epp.pluginsCustomConfig[epp.pluginsConfigFile].match(/(?<=Spec: )\w+/g);
  expect(names).toHaveLength(3);
  for (const name of names) expect(metrics).toContain(`# TYPE ${name} gauge\n${name} 0\n`);
  expect((await handler(new Request('http://localhost/v1/models'))).status).toBe(401);
});
