import { TokenstepError } from '@tokenstep/core';
import type { Command } from 'commander';
import { answer } from './answer';
import { generationCommand, prepare, systemMessages, type GenerationFlags } from './generation';
import { readPrompt } from './input';
import { Loader, modelName } from './model';
import { checkOutputs, observe, type ObserveFlags } from './observe';

interface RunFlags extends GenerationFlags, ObserveFlags {
  raw?: boolean;
  json?: boolean;
}

export function runCommand(): Command {
  return generationCommand('run')
    .description('answer a prompt, or continue it if the model has no chat template')
    .argument('[prompt]', 'default: standard input')
    .option('--raw', 'continue the prompt as it is, with no chat template')
    .option('--json', 'print one JSON object at the end, and no text before it')
    .option('--profile', 'print where the time went')
    .option('--report <file>', 'write an HTML page: the text coloured by entropy, its alternatives, and a timeline')
    .option('--trace <file>', 'write a trace for ui.perfetto.dev')
    .action(run);
}

async function run(source: string, argument: string | undefined, flags: RunFlags): Promise<void> {
  await checkOutputs(flags);
  const text = await readPrompt(argument);
  await using loader = new Loader(flags);
  const { model, options } = await prepare(loader, source, flags);
  const isChat = model.tokenizer.hasChatTemplate && !flags.raw;
  if (!isChat && flags.system !== undefined) {
    throw new TokenstepError(
      'INVALID_ARGUMENT',
      '--system needs a chat template: leave out --raw, or put the text in the prompt.',
    );
  }
  // Whoever writes a raw prompt writes its special tokens too.
  const input = isChat
    ? { messages: [...systemMessages(flags), { role: 'user', content: text }] }
    : {
        prompt: model.tokenizer.encode(text, {
          parseSpecial: true,
          limit: flags.window ? undefined : model.info.contextLength,
        }),
      };
  await observe(flags, modelName(source), (observed) =>
    answer(model, { ...options, ...input, ...observed, collect: Boolean(flags.json) }, flags.json),
  );
}
