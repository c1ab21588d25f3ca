import { isRecord, parseJson } from '../../json';

/** What a model said, in its parts. */
export interface Reply {
  /** What it thought first, without the white space around it. */
  readonly thinking: string;
  /** Whatever is neither thinking nor a call. */
  readonly text: string;
  /** The calls that have ended. */
  readonly calls: readonly ReplyCall[];
}

/** A tool call as a model wrote it. */
export interface ReplyCall {
  /** The tool's name. */
  readonly name: string;
  /** The arguments as JSON text, which may be cut short or malformed. */
  readonly argumentsText: string;
  /** Their value, if the text is a JSON object. */
  readonly arguments?: Record<string, unknown>;
}

/** A piece of a reply. A call is one `call-start`, the pieces of its `argumentsText`, and one `call-end`. */
export type ReplyEvent =
  | { readonly type: 'thinking'; readonly text: string }
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'call-start'; readonly index: number; readonly name: string }
  | { readonly type: 'call-arguments'; readonly index: number; readonly text: string }
  | { readonly type: 'call-end'; readonly index: number; readonly call: ReplyCall };

/** Gathers a reply and its events. It holds white space back, since that which only borders a marker is dropped. */
export class ReplyWriter {
  private readonly said = { thinking: '', text: '' };
  /** How many characters have been said, kept or not. */
  readonly lengths = { thinking: 0, text: 0 };
  private readonly spaces = { thinking: '', text: '' };
  private readonly calls: ReplyCall[] = [];
  private readonly events: ReplyEvent[] = [];
  private call = { name: '', argumentsText: '' };

  constructor(private readonly keepsText: boolean) {}

  get reply(): Reply {
    return { ...this.said, calls: [...this.calls] };
  }

  /** The events since the last call. */
  take(): ReplyEvent[] {
    return this.events.splice(0);
  }

  say(type: 'thinking' | 'text', piece: string): void {
    const words = piece.trimEnd();
    if (words !== '') {
      const isOpening = this.lengths[type] === 0 && (type === 'thinking' || this.calls.length > 0);
      this.write(type, isOpening ? words.trimStart() : this.spaces[type] + words);
      this.spaces[type] = '';
    }
    this.spaces[type] += piece.slice(words.length);
  }

  startCall(name: string): void {
    this.call = { name, argumentsText: '' };
    this.events.push({ type: 'call-start', index: this.calls.length, name });
  }

  addArguments(text: string): void {
    this.call.argumentsText += text;
    if (text !== '') this.add({ type: 'call-arguments', index: this.calls.length, text });
  }

  endCall(): void {
    const value = parseJson(this.call.argumentsText);
    const call = { ...this.call, ...(isRecord(value) && { arguments: value }) };
    this.events.push({ type: 'call-end', index: this.calls.push(call) - 1, call });
  }

  end(): void {
    if (this.calls.length === 0 && this.spaces.text !== '') this.write('text', this.spaces.text);
  }

  private write(type: 'thinking' | 'text', text: string): void {
    if (this.keepsText) this.said[type] += text;
    this.lengths[type] += text.length;
    this.add({ type, text });
  }

  /** Joins a piece to the last event, if that is of its type. */
  private add(event: Extract<ReplyEvent, { text: string }>): void {
    const last = this.events.at(-1);
    if (last?.type === event.type && 'text' in last)
      this.events[this.events.length - 1] = { ...event, text: last.text + event.text };
    else this.events.push(event);
  }
}
