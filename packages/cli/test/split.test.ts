import { expect, test } from 'vitest';
import { scratchFile } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';
import { certificate, StageProcess } from '../../backend-split/test/stages';
import { tokenstep } from './tokenstep';

const LLAMA = fixture('tiny/llama');
const run = (...flags: string[]) =>
  tokenstep(['run', LLAMA, 'a b c', '--raw', '--seed', '3', '--max-tokens', '12', ...flags]);

test('--split gives the text of one backend, over TLS from files that Windows saved, and with a draft model', async () => {
  const { cert, key } = certificate();
  const saved = (name: string, pem: string) => scratchFile(name, `\ufeff${pem.replaceAll('\n', '\r\n')}`);
  const stage = await new StageProcess(LLAMA, [
    '--tls-cert',
    saved('cert', cert),
    '--tls-key',
    saved('key', key),
  ]).start();
  const address = stage.address.replace('127.0.0.1', 'localhost');
  const { stdout } = run();
  expect(stdout).not.toBe('');
  expect(
    run('--split', `cpu=1, ${address}=1`, '--stage-ca', saved('ca', cert), '--draft', fixture('tiny/llama.gguf')),
  ).toMatchObject({ status: 0, stdout });
});

test.each([
  [['--split', 'cpu,gpu'], /must be cpu, cuda, cuda:N or host:port/],
  [['--split', 'cpu=1,cpu'], /for every stage, or for none/],
  [['--split', 'cpu=1,cpu=5'], /must be 2 for this model/],
  [['--split', 'cpu', '--backend', 'cuda'], /cannot be used with/],
  [['--stage-plain-text'], /are for --split/],
])('%j is refused', (flags, message) => {
  expect(run(...flags)).toMatchObject({ status: 1, stderr: expect.stringMatching(message) });
});

test.each([
  [['--host', '0.0.0.0'], {}, /needs a secret: set TOKENSTEP_STAGE_SECRET/],
  [['--host', '0.0.0.0'], { TOKENSTEP_STAGE_SECRET: 'sixteen characters' }, /needs TLS/],
  [['--tls-key', 'key.pem'], {}, /given together/],
])('stage %j is refused', (flags, env, message) => {
  expect(tokenstep(['stage', LLAMA, ...flags], '', env)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(message),
  });
});
