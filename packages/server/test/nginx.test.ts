import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { clientOf, collect, PATIENTLY, replyOf, streamChat, tokensOf, user, type Chunk } from './serving';

const NGINX = ['nginx', '/usr/sbin/nginx'].find((path) => spawnSync(path, ['-v']).status === 0);

beforeEach(({ skip }) => {
  const problem = 'nginx is not installed: apt-get install nginx-light';
  if (!NGINX && process.env.CI) throw new Error(problem);
  skip(!NGINX, problem);
});

function stopAtEnd(child: ChildProcess) {
  const exited = once(child, 'exit');
  onTestFinished(async () => void (child.kill(), await exited));
}

async function startReplica() {
  const script = fileURLToPath(new URL('replica.mjs', import.meta.url));
  const child = spawn(process.execPath, [script, fixture('tiny/llama')], { stdio: ['ignore', 'pipe', 'inherit'] });
  stopAtEnd(child);
  return { child, address: String(await once(child.stdout, 'data')).trim() };
}

async function freeAddress() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return `127.0.0.1:${port}`;
}

/** The shipped configuration, with only its three addresses changed. */
async function startCluster() {
  const replicas = await Promise.all([startReplica(), startReplica()]);
  const addresses = [await freeAddress(), ...replicas.map(({ address }) => address)];
  const shipped = readFileSync(new URL('../../../deploy/nginx.conf', import.meta.url), 'utf8');
  const site = shipped.replace(/127\.0\.0\.1:808(\d)/g, (_, index) => addresses[index]);
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${name};`);
  const folder = scratchFolder();
  const main = `daemon off; master_process off; pid pid; events {} http { access_log off; ${paths.join(' ')}\n${site} }`;
  writeFileSync(join(folder, 'nginx.conf'), main);
  stopAtEnd(spawn(NGINX as string, ['-p', folder, '-c', 'nginx.conf', '-e', 'error.log'], { stdio: 'inherit' }));
  const client = clientOf(`http://${addresses[0]}`);
  await expect.poll(async () => (await client.models.list()).data.length, PATIENTLY).toBe(1);
  return { client, replicas };
}

test('a conversation stays on the replica that has its prefix, and conversations use both', async () => {
  const { client } = await startCluster();
  async function send(body: object, path = '/chat/completions') {
    const { data, response } = await client
      .post<Chunk>(path, { body: { model: 'm', max_tokens: 1, ...body } })
      .withResponse();
    return { replica: response.headers.get('x-replica'), cached: data.usage?.prompt_tokens_details?.cached_tokens };
  }
  const system = { role: 'system', content: 'The same for all, with "role": "user"} in it.' };
  const later = [{ role: 'assistant', content: 'Yes.' }, ...user('And then?')];
  const chat = (first: object) => [{ messages: [system, first] }, { seed: 1, messages: [system, first, ...later] }];
  const kinds: [(id: string) => object[], string?][] = [
    [(id) => chat({ role: 'user', content: `"{a}"\n\\ ${id}` })],
    [(id) => chat({ content: id, role: 'user' })],
    [(id) => chat({ role: 'user', content: [{ type: 'text', text: id }] })],
    [(id) => ['a', 'b'].map((text) => ({ messages: [system, ...user(text)], prompt_cache_key: id }))],
    [(id) => ['a', 'b'].map((text) => ({ prompt: `${id} ${'the '.repeat(70)}${text}` })), '/completions'],
  ];
  for (const [turnsOf, path] of kinds) {
    const used = new Set();
    for (let id = 0; id < 24; id++) {
      const [opening, sequel] = turnsOf(`talk ${id}`);
      const [first, second] = [await send(opening, path), await send(sequel, path)];
      expect(second.replica).toBe(first.replica);
      expect(second.cached).toBeGreaterThan(0);
      used.add(first.replica);
    }
    expect(used.size).toBe(2);
  }
});

const story = {
  model: 'm',
  messages: user('Hello'),
  seed: 11,
  max_tokens: 60,
  ignore_eos: true,
  return_token_ids: true,
};

/** Gets the undisturbed answer, and the headers that make its replica hang the next time. */
async function rehearse() {
  const { client, replicas } = await startCluster();
  const { data, response } = await client.chat.completions.create(story).withResponse();
  const pid = response.headers.get('x-replica') ?? '';
  const [{ child }] = replicas.filter((replica) => String(replica.child.pid) === pid);
  const hung = once(child.stdout, 'data');
  const kill = () => hung.then(() => child.kill('SIGKILL'));
  return { client, kill, undisturbed: data.choices[0], headers: { 'x-hang': pid } };
}

test('a stream whose replica is killed in mid-answer is resumed on the other, to the undisturbed text', async () => {
  const { client, kill, undisturbed, headers } = await rehearse();
  const received: Chunk[] = [];
  async function receive() {
    for await (const chunk of await streamChat(client, story, { headers }))
      if (received.push(chunk) === 3) await kill();
  }
  await expect(receive()).rejects.toThrow(/terminated/);
  expect(tokensOf(received).length).toBeLessThanOrEqual(20);

  const resume = { token_ids: tokensOf(received), system_fingerprint: received[0].system_fingerprint };
  const all = [...received, ...(await collect(streamChat(client, { ...story, resume })))];
  expect(undisturbed).toMatchObject({ message: { content: replyOf(all).text }, token_ids: tokensOf(all) });
  expect(tokensOf(all)).toHaveLength(60);
});

test('an answer that is not streamed is begun again on the other replica, unseen by the client', async () => {
  const { client, kill, undisturbed, headers } = await rehearse();
  const [{ choices }] = await Promise.all([client.chat.completions.create(story, { headers }), kill()]);
  expect(choices).toEqual([undisturbed]);
});
