import type { Command } from 'commander';
import { answerChat, continueText } from './answer';
import { generationCommand, prepare, type GenerationFlags } from './generation';
import { readPrompt } from './input';
import { Loader, modelName } from './model';
import { checkOutputs, observe, type ObserveFlags } from './observe';
import { readTurnFlags, refuseTurnFlags } from './turn-flags';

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
  const turn = await readTurnFlags(flags);
  await using loader = new Loader(flags);
  const { model, options } = await prepare(loader, source, flags);
  const shared = { ...options, collect: Boolean(flags.json) };

  if (model.tokenizer.hasChatTemplate && !flags.raw) {
    const messages = [...turn.messages, { role: 'user', content: text }];
    await observe(flags, modelName(source), async (observed) => {
      const reply = await answerChat(model, { ...shared, ...turn, ...observed, messages }, flags.json);
      if (reply.valueError) throw reply.valueError;
    });
    return;
  }
  refuseTurnFlags(flags);
  // Whoever writes a raw prompt writes its special tokens too.
  const limit = flags.window ? undefined : model.info.contextLength;
  const prompt = model.tokenizer.encode(text, { parseSpecial: true, limit });
  await observe(flags, modelName(source), (observed) =>
    continueText(model, { ...shared, ...observed, prompt }, flags.json),
  );
}
