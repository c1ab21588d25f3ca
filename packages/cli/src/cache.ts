// The commands for the Hugging Face cache, which other programs share.
import { existsSync } from 'node:fs';
import { invalidArgument } from '@tokenstep/core/authoring';
import { expandPath, listCachedModels, removeCachedModel } from '@tokenstep/models';
import { Command } from 'commander';
import { download, formatBytes } from './progress';

export function pullCommand(): Command {
  return new Command('pull')
    .description('download models into the Hugging Face cache, and print their paths')
    .argument('<model...>', 'hf:owner/repo[/file.gguf|:Q4_K_M], or an address on huggingface.co')
    .action(pull);
}

export function listCommand(): Command {
  return new Command('list')
    .alias('ls')
    .description('list the models in the Hugging Face cache')
    .option('--json', 'print one JSON array, with sizes in bytes')
    .action(list);
}

export function removeCommand(): Command {
  return new Command('rm')
    .description('delete models from the Hugging Face cache, which other programs share')
    .argument('<model...>', 'hf:owner/repo for all of its files, or hf:owner/repo/file.gguf or :Q4_K_M for one')
    .action(remove);
}

async function pull(sources: string[]): Promise<void> {
  for (const source of sources) {
    const path = await download(source);
    // A source that is not on the hub is taken for a path.
    if (path === expandPath(source) && !existsSync(path))
      throw invalidArgument('The model to pull', 'a source on the hub, such as hf:owner/repo', source);
    console.log(path);
  }
}

async function list({ json }: { json?: boolean }): Promise<void> {
  const repositories = await listCachedModels();
  if (json) {
    console.log(JSON.stringify(repositories));
    return;
  }
  const rows = repositories.flatMap(({ source, bytes, modified, files }) => [
    [source, formatBytes(bytes), modified.toISOString().slice(0, 10)],
    ...files.map((file) => [`  ${file.source}`, formatBytes(file.bytes), '']),
  ]);
  const width = rows.reduce((most, [name]) => Math.max(most, name.length), 0);
  for (const [name, size, day] of [['NAME', 'SIZE', 'MODIFIED'], ...rows])
    console.log(`${name.padEnd(width)}  ${size.padStart(9)}  ${day}`.trimEnd());
}

async function remove(sources: string[]): Promise<void> {
  for (const given of sources) {
    const { source, bytes } = await removeCachedModel(given);
    console.log(`Deleted ${source}, which freed ${formatBytes(bytes)}.`);
  }
}
