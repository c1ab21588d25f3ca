import type { Message, ToolCall } from '@tokenstep/core';

interface Turn extends Message {
  content: string;
  thinking?: string;
  toolCalls?: ToolCall[];
}

/** Gathers the items or the blocks of a request into turns. An assistant's thinking, text and calls are one turn. */
export class Conversation {
  readonly messages: Turn[] = [];
  private lastPiece?: 'text' | 'thinking' | 'call';

  /** @param joinsTexts - Whether texts in a row from one role are one turn, as Anthropic has it. */
  constructor(private readonly joinsTexts: boolean) {}

  say(role: string, text: string): void {
    const turn = this.messages.at(-1);
    const followsText = this.lastPiece === 'text';
    if (turn?.role !== role || (followsText && !this.joinsTexts)) this.messages.push({ role, content: text });
    else turn.content += followsText ? `\n${text}` : text;
    this.lastPiece = 'text';
  }

  think(text: string): void {
    if (text === '') return;
    const turn = this.assistantTurn();
    turn.thinking = turn.thinking === undefined ? text : `${turn.thinking}\n${text}`;
    this.lastPiece = 'thinking';
  }

  call(call: ToolCall): void {
    (this.assistantTurn().toolCalls ??= []).push(call);
    this.lastPiece = 'call';
  }

  answerCall(toolCallId: string, content: string): void {
    this.messages.push({ role: 'tool', toolCallId, content });
  }

  private assistantTurn(): Turn {
    if (this.messages.at(-1)?.role !== 'assistant') this.messages.push({ role: 'assistant', content: '' });
    return this.messages[this.messages.length - 1];
  }
}
