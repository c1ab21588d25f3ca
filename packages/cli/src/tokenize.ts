import { openModel } from '@tokenstep/models';
import { Command } from 'commander';
import { MODEL_ARGUMENT } from './flags';
import { readPrompt } from './input';
import { download } from './progress';

interface TokenizeFlags {
  ids?: boolean;
  bos: boolean;
  parseSpecial: boolean;
}

export function tokenizeCommand(): Command {
  return new Command('tokenize')
    .description('print the tokens of a text, each with its own text')
    .argument(...MODEL_ARGUMENT)
    .argument('[text]', 'default: standard input')
    .option('--ids', 'print only the tokens, as one JSON array')
    .option('--no-bos', 'leave out the BOS token of a model that wants one')
    .option('--no-parse-special', 'read text that spells a special token as plain text')
    .action(tokenize);
}

async function tokenize(
  source: string,
  argument: string | undefined,
  { ids, bos, parseSpecial }: TokenizeFlags,
): Promise<void> {
  const text = await readPrompt(argument);
  const path = await download(source);
  const { tokenizer } = await openModel(path);
  const tokens = tokenizer.encode(text, { bos, parseSpecial });
  if (ids) console.log(JSON.stringify(tokens));
  else console.log(tokens.map((token) => `${token}\t${JSON.stringify(tokenizer.decode([token]))}`).join('\n'));
}
