import { TokenstepError, type Drafter, type Lora } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { createHandler, listen } from '@tokenstep/server';
import { Option, type Command } from 'commander';
import { escapedList, integer, MIB, variantList } from './flags';
import { prepare, type GenerationFlags } from './generation';
import { readTextFile } from './input';
import { Loader, modelCommand, modelName, type ModelFlags } from './model';
import { samplingFlags, withSamplingFlags, type SamplingFlags } from './sampling-flags';
import { stopSignal } from './stop-signal';

interface ServeFlags extends ModelFlags, SamplingFlags, Pick<GenerationFlags, 'draft' | 'draftDepth'> {
  name?: string[];
  variant?: Map<string, Lora[]>;
  host?: string;
  port?: number;
  apiKey?: string;
  allowHost?: string[];
  allowOrigin?: string[];
  shareCache?: boolean;
  publicMetrics?: boolean;
  maxQueue?: number;
  cacheMib?: number;
  chatTemplate?: string;
}

export function serveCommand(): Command {
  return withSamplingFlags(modelCommand('serve'), "for requests that give none (default: the model's own, or else 1)")
    .description("serve models through OpenAI's and Anthropic's routes")
    .argument(
      '[others...]',
      'more models; --split, --context-length, --weight-mib, --lora, --variant, --chat-template and --draft are for the first',
    )
    .option('--port <n>', 'default: 8080; 0 takes any that is free', integer(0))
    .option('--host <address>', 'default: 127.0.0.1, which only this machine can reach')
    .option(
      '--name <name>',
      'what requests call a model, once for each (default: the last part of its path)',
      (name, earlier?: string[]) => [...(earlier ?? []), name],
    )
    .option('--variant <name=adapter>', 'serve a LoRA adapter as a model of its own; may be repeated', variantList)
    .addOption(new Option('--api-key <key>', 'the key that requests need').env('TOKENSTEP_API_KEY'))
    .option('--public-metrics', 'let /metrics be read without the key, as a router must')
    .option('--allow-host <name>', 'a name that the Host header may give; may be repeated', escapedList)
    .option('--allow-origin <origin>', 'a web page that may call the server; may be repeated', escapedList)
    .option('--share-cache', 'let clients with different credentials share the prefix cache')
    .option('--max-queue <n>', 'choices that may be generating or waiting to (default: 64)', integer(1))
    .option('--cache-mib <n>', 'the most memory for the KV cache (default: three quarters of what is free)', integer(1))
    .option('--chat-template <file>', "a Jinja template to use in place of the model's")
    .option('--draft <drafter>', "'lookup', 'none', 'mtp', a draft head or a draft model, as in run")
    .option('--draft-depth <n>', 'the most tokens in a draft of a head, as in run', integer(1))
    .action(serve);
}

/** It listens before it loads, so that a port in use costs no download, and `/health` can say that it is not ready. */
async function serve(source: string, others: string[], flags: ServeFlags): Promise<void> {
  const { host, port, apiKey, shareCache, publicMetrics, maxQueue, cacheMib } = flags;
  const [name, ...otherNames] = chooseNames([source, ...others], flags);
  // Jinja drops a final newline itself.
  const chatTemplate = flags.chatTemplate === undefined ? undefined : `${await readTextFile(flags.chatTemplate)}\n`;
  const settings: { drafter?: Drafter | false } = {};
  const handler = createHandler({
    models: {},
    apiKey,
    shareCache,
    publicMetrics,
    sampling: samplingFlags(flags),
    limits: { maxQueue },
    // A drafter suits only the first model and its variants, but turning speculation off applies to all.
    configure: (request) => (settings.drafter && otherNames.includes(request.modelName) ? {} : settings),
  });
  await using loader = new Loader(flags, { chatTemplate, scheduler: { cacheBytes: cacheMib && cacheMib * MIB } });
  await using server = await listen(handler, {
    host,
    port,
    allowedHosts: flags.allowHost,
    allowedOrigins: flags.allowOrigin,
  });

  const { model, options } = await prepare(loader, source, flags);
  options.drafter?.check?.(model);
  settings.drafter = flags.draft === 'none' ? false : options.drafter;
  const models = new Map([[name, model]]);
  for (const [variant, lora] of flags.variant ?? []) models.set(variant, await model.adapt({ lora }));
  for (const [index, other] of others.entries()) models.set(otherNames[index], await loader.load(other));
  const stopped = stopSignal();
  await Promise.all([...models].map((named) => handler.setModel(...named)));
  console.log(`Serving ${[...models.keys()].join(', ')} at ${server.url}/v1`);
  await stopped;
  console.error('Finishing the answers under way. Another signal ends them at once.');
}

/** What requests call each model. */
function chooseNames(sources: readonly string[], { name: given = [], variant = new Map() }: ServeFlags): string[] {
  if (given.length > sources.length) throw invalidArgument('--name', 'given at most once for each model', given);
  const names = sources.map((source, index) => given.at(index) ?? modelName(source));
  const repeated = names.find((name, index) => names.indexOf(name) !== index || variant.has(name));
  if (repeated === undefined) return names;
  const pair = variant.has(repeated) ? 'The model and a variant' : 'Two models';
  throw new TokenstepError('INVALID_ARGUMENT', `${pair} are both called ${repeated}: rename one of them with --name.`);
}
