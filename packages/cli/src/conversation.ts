import { createSession, type Message, type Model, type ToolCall } from '@tokenstep/core';
import type { ChatRequest } from '@tokenstep/chat';
import { answerChat, callLine } from './answer';
import { loadChat, saveChat, saveChatCache, type ChatState } from './chat-file';

export const HELP = 'Commands: /save <file>, /load <file>, /history, /undo, /reset, /exit. Ctrl-C stops an answer.';

/** A conversation and its commands. A turn that fails leaves it as it was. */
export class Conversation {
  private state: ChatState;
  private answering?: AbortController;

  /** @param request - Its messages open the conversation. */
  constructor(
    private readonly model: Model,
    private readonly request: ChatRequest,
    private readonly savesCache = false,
  ) {
    this.state = { messages: request.messages, session: createSession(model) };
  }

  /** The call whose result the user is to type next, if the model is waiting for one. */
  get openCall(): ToolCall | undefined {
    return openCallOf(this.state.messages);
  }

  async handle(turn: string): Promise<void> {
    const [, command, argument] = /^\/([a-z]+)(?:[ \t]+(.*))?$/.exec(turn) ?? [];
    const { messages, session } = this.state;
    if (!command) return this.say(turn);
    if (command === 'load' && argument) return this.load(argument);
    if (command === 'save' && argument) {
      await saveChat(argument, this.state);
      console.error(`Saved ${messages.length} messages.`);
      if (this.savesCache) await saveChatCache(argument, this.state);
    } else if (command === 'history') {
      for (const { role, content, toolCalls = [] } of messages)
        console.log(`${role}: ${[content, ...toolCalls.map(callLine)].filter(Boolean).join('\n')}`);
    } else if (command === 'undo') {
      const last = messages.findLastIndex(({ role }) => role === 'user');
      this.state = { messages: last < 0 ? messages : messages.slice(0, last), session };
    } else if (command === 'reset') {
      this.state = { messages: this.request.messages, session };
    } else {
      console.error(HELP);
    }
  }

  async load(file: string): Promise<void> {
    const loaded = await loadChat(file, this.model);
    this.state.session.dispose();
    this.state = loaded;
    console.error(`Loaded ${loaded.messages.length} messages.`);
  }

  /** Returns whether there was one. What has been shown of it stays in the conversation. */
  stopAnswer(): boolean {
    this.answering?.abort();
    return this.answering !== undefined;
  }

  private async say(content: string): Promise<void> {
    const { session } = this.state;
    const call = this.openCall;
    const said = call ? { role: 'tool', content, toolCallId: call.id, name: call.name } : { role: 'user', content };
    const messages = [...this.state.messages, said];
    if (openCallOf(messages)) {
      this.state = { messages, session };
      return;
    }

    this.answering = new AbortController();
    try {
      const { signal } = this.answering;
      const reply = await answerChat(session, { ...this.request, messages, signal, keepPartial: true });
      if (reply.text === '' && reply.finishReason === 'aborted') return;
      this.state = { messages: [...messages, reply.message], session };
      if (reply.valueError && reply.finishReason !== 'aborted') throw reply.valueError;
    } finally {
      this.answering = undefined;
    }
  }
}

/** Results are given in the order of their calls. */
function openCallOf(messages: readonly Message[]): ToolCall | undefined {
  const caller = messages.findLastIndex(({ role }) => role !== 'tool');
  const answered = messages.length - 1 - caller;
  return messages.at(caller)?.toolCalls?.at(answered);
}
