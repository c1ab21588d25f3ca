import { embed, type EmbedOptions } from '@tokenstep/core';
import { Option, type Command } from 'commander';
import { readPrompt } from './input';
import { Loader, modelCommand, type ModelFlags } from './model';

interface EmbedFlags extends ModelFlags, Pick<EmbedOptions, 'promptName' | 'prompt' | 'pooling' | 'truncate'> {
  lines?: boolean;
}

export function embedCommand(): Command {
  return modelCommand('embed')
    .description('print the vector of each text, as a line of JSON')
    .argument('[text...]', 'default: standard input, as one text')
    .option('--lines', 'take each line of the input that is not blank as a text of its own')
    .option('--prompt-name <name>', "which of the model's prompts goes in front of each text, such as query")
    .option('--prompt <text>', 'a text to put in front of each')
    .addOption(new Option('--pooling <how>', "default: the model's own").choices(['mean', 'cls', 'last']))
    .option('--truncate', 'drop the end of a text that is too long')
    .action(printVectors);
}

async function printVectors(source: string, given: string[], flags: EmbedFlags): Promise<void> {
  const { lines, promptName, prompt, pooling, truncate } = flags;
  const inputs = given.length > 1 ? given : [await readPrompt(given[0])];
  const texts = lines ? inputs.flatMap((input) => input.split('\n').filter((line) => line.trim() !== '')) : inputs;
  await using loader = new Loader(flags);
  const vectors = await embed(await loader.load(source), texts, { promptName, prompt, pooling, truncate });
  for (const vector of vectors) console.log(JSON.stringify([...vector]));
}
