import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { createSession, TokenstepError, type GenerateOptions, type Message, type Model } from '@tokenstep/core';
import type { SamplerState } from '@tokenstep/sampler';
import type { Command } from 'commander';
import { answer } from './answer';
import { loadChat, saveChat, type Conversation } from './chat-file';
import { generationCommand, prepare, systemMessages, type GenerationFlags } from './generation';
import { pipedText } from './input';
import { Loader } from './model';

const HELP = 'Commands: /save <file>, /load <file>, /history, /undo, /reset, /exit. Ctrl-C stops an answer.';

interface ChatFlags extends GenerationFlags {
  load?: string;
}

export function chatCommand(): Command {
  return generationCommand('chat')
    .description('talk with a model')
    .option('--load <file>', 'go on with a chat that /save wrote')
    .action(chat);
}

async function chat(source: string, flags: ChatFlags): Promise<void> {
  await using loader = new Loader(flags);
  const { model, options } = await prepare(loader, source, flags);
  if (!model.tokenizer.hasChatTemplate) {
    throw new TokenstepError(
      'CHAT_TEMPLATE',
      `${source} has no chat template: use tokenstep run, or an instruction-tuned model.`,
    );
  }
  const talk = new Chat(model, { ...options, dropTurns: !options.window }, systemMessages(flags));
  if (flags.load !== undefined) await talk.load(flags.load);
  await converse(talk);
}

/** Hands over each line of standard input, until it ends or the user leaves. */
async function converse(talk: Chat): Promise<void> {
  const { isTTY } = process.stdin;
  const lines = createInterface({
    input: isTTY ? process.stdin : Readable.from(pipedText()).on('error', () => undefined),
    output: isTTY ? process.stderr : undefined,
    prompt: '> ',
    crlfDelay: Infinity,
  });
  const interrupt = (): void => (talk.stopAnswer() ? undefined : lines.close());
  lines.on('SIGINT', interrupt);
  process.on('SIGINT', interrupt);
  let isOpen = true;
  lines.on('close', () => (isOpen = false));
  const ask = (): void => (isOpen ? lines.prompt() : undefined);

  if (isTTY) console.error(HELP);
  ask();
  for await (const typed of lines) {
    const line = typed.trim();
    if (line === '/exit') break;
    try {
      if (line !== '') await talk.handle(line);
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

/** A conversation. A line that fails leaves it as it was. */
class Chat {
  private conversation: Conversation;
  private answering?: AbortController;

  constructor(
    private readonly model: Model,
    private readonly options: GenerateOptions<SamplerState>,
    private readonly opening: readonly Message[],
  ) {
    this.conversation = { messages: opening, session: createSession(model) };
  }

  async handle(line: string): Promise<void> {
    const [, command, argument] = /^\/([a-z]+)(?:\s+(.*))?$/.exec(line) ?? [];
    const { messages, session } = this.conversation;
    if (!command) return this.reply(line);
    if (command === 'load' && argument) return this.load(argument);
    if (command === 'save' && argument) {
      await saveChat(argument, this.conversation);
      console.error(`Saved ${messages.length} messages.`);
    } else if (command === 'history') {
      for (const { role, content } of messages) console.log(`${role}: ${content}`);
    } else if (command === 'undo') {
      const last = messages.findLastIndex(({ role }) => role === 'user');
      this.conversation = { messages: last < 0 ? messages : messages.slice(0, last), session };
    } else if (command === 'reset') {
      this.conversation = { messages: this.opening, session };
    } else {
      console.error(HELP);
    }
  }

  async load(file: string): Promise<void> {
    const loaded = await loadChat(file, this.model);
    this.conversation.session.dispose();
    this.conversation = loaded;
    console.error(`Loaded ${loaded.messages.length} messages.`);
  }

  /** Returns whether there was one. What has been shown of it stays in the conversation. */
  stopAnswer(): boolean {
    this.answering?.abort();
    return this.answering !== undefined;
  }

  private async reply(content: string): Promise<void> {
    const { session } = this.conversation;
    const messages = [...this.conversation.messages, { role: 'user', content }];
    this.answering = new AbortController();
    try {
      const { text, finishReason } = await answer(session, {
        ...this.options,
        messages,
        signal: this.answering.signal,
        keepPartial: true,
      });
      if (text === '' && finishReason === 'aborted') return;
      this.conversation = { messages: [...messages, { role: 'assistant', content: text }], session };
    } finally {
      this.answering = undefined;
    }
  }
}
