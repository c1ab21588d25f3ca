import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { TokenstepError } from '@tokenstep/core';
import type { Command } from 'commander';
import { Conversation, HELP } from './conversation';
import { generationCommand, prepare, type GenerationFlags } from './generation';
import { pipedText } from './input';
import { Loader } from './model';
import { readTurnFlags } from './turn-flags';
import { typedTurns } from './typed-turns';

interface ChatFlags extends GenerationFlags {
  load?: string;
  saveCache?: boolean;
}

export function chatCommand(): Command {
  return generationCommand('chat')
    .description('talk with a model')
    .option('--load <file>', 'go on with a chat that /save wrote')
    .option('--save-cache', 'let /save write the cache too, so that a long chat reopens at once')
    .action(chat);
}

async function chat(source: string, flags: ChatFlags): Promise<void> {
  const turn = await readTurnFlags(flags);
  await using loader = new Loader(flags);
  const { model, options } = await prepare(loader, source, flags);
  if (!model.tokenizer.hasChatTemplate) {
    throw new TokenstepError(
      'CHAT_TEMPLATE',
      `${source} has no chat template: use tokenstep run, or an instruction-tuned model.`,
    );
  }
  const talk = new Conversation(model, { ...options, ...turn, dropTurns: !options.window }, flags.saveCache);
  if (flags.load !== undefined) await talk.load(flags.load);
  await converse(talk);
}

/** Hands over each turn of standard input, which in a pipe is each line, until it ends or the user leaves. */
async function converse(talk: Conversation): Promise<void> {
  const { isTTY } = process.stdin;
  const lines = createInterface({
    input: isTTY ? process.stdin : Readable.from(pipedText()).on('error', () => undefined),
    output: isTTY ? process.stderr : undefined,
    crlfDelay: Infinity,
  });
  const interrupt = (): void => (talk.stopAnswer() ? undefined : lines.close());
  lines.on('SIGINT', interrupt);
  process.on('SIGINT', interrupt);
  let isOpen = true;
  lines.on('close', () => (isOpen = false));
  const ask = (): void => {
    lines.setPrompt(talk.openCall ? `result of ${talk.openCall.name}> ` : '> ');
    if (isOpen) lines.prompt();
  };

  if (isTTY) console.error(HELP);
  ask();
  for await (const typed of isTTY ? typedTurns(lines) : lines) {
    // The first line of pasted code keeps its indent.
    const turn = typed.includes('\n') ? typed.replace(/^\s*\n/, '').trimEnd() : typed.trim();
    if (turn === '/exit') break;
    try {
      if (turn !== '') await talk.handle(turn);
    } catch (error) {
      if (!(error instanceof TokenstepError)) throw error;
      console.error(`error: ${error.message}`);
      if (!isTTY) process.exitCode = 1;
    }
    ask();
  }
  lines.close();
  process.stdin.destroy();
}
