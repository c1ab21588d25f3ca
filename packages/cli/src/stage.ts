import { invalidArgument } from '@tokenstep/core/authoring';
import { Command } from 'commander';
import { chooseBackend, deviceOptions, type BackendFlags } from './backend';
import { integer, MIB, MODEL_ARGUMENT } from './flags';
import { readTextFile } from './input';
import { ProgressBar } from './progress';
import { splitPackage } from './split-package';
import { stopSignal } from './stop-signal';

interface StageFlags extends BackendFlags {
  host?: string;
  port?: number;
  tlsCert?: string;
  tlsKey?: string;
  plainText?: boolean;
  weightMib?: number;
}

export function stageCommand(): Command {
  const command = new Command('stage')
    .description("run some of a model's layers for a command that has --split")
    .argument(...MODEL_ARGUMENT)
    .option('--port <n>', 'default: 7001; 0 takes any that is free', integer(0))
    .option('--host <address>', 'default: 127.0.0.1; any other needs TLS, and a secret in TOKENSTEP_STAGE_SECRET')
    .option('--tls-cert <file>', 'its certificate, as PEM')
    .option('--tls-key <file>', 'its private key, as PEM')
    .option('--plain-text', 'do without TLS, so that the secret and the text can be read on the way')
    .option('--weight-mib <n>', 'the most memory for weights, as in run', integer(1))
    .action(stage);
  for (const option of deviceOptions()) command.addOption(option);
  return command;
}

async function stage(source: string, flags: StageFlags): Promise<void> {
  const { host, port, tlsCert, tlsKey, plainText, weightMib } = flags;
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    throw invalidArgument('--tls-cert and --tls-key', 'given together', tlsCert ?? tlsKey);
  const { serveStage } = await splitPackage();
  const { backend, description } = chooseBackend(flags);
  const tls =
    tlsCert !== undefined && tlsKey !== undefined
      ? { cert: await readTextFile(tlsCert), key: await readTextFile(tlsKey) }
      : undefined;
  const bar = new ProgressBar(process.stderr);
  const options = { host, port, tls, plainText, weightBudget: weightMib && weightMib * MIB };
  await using server = await serveStage(backend, source, {
    ...options,
    onProgress: (progress) => bar.show(progress),
  }).finally(() => bar.clear());
  const stopped = stopSignal();
  console.log(`A stage (${description}) is listening at ${server.address}`);
  await stopped;
}
