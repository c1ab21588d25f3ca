// Generates onto standard output, as text while it comes or as JSON at the end, and sums it up on standard error.
import { chat, type ChatChunk, type ChatReply, type ChatRequest } from '@tokenstep/chat';
import { generate, type GenerateOptions, type GenerateResult, type Model, type Session } from '@tokenstep/core';

/** Tokens a second, where there was anything to time. */
interface Speed {
  prefill?: number;
  decode?: number;
}

type Chunk = Pick<ChatChunk, 'text'> & Partial<Pick<ChatChunk, 'events'>>;

export function continueText(model: Model, options: GenerateOptions<unknown>, asJson = false): Promise<GenerateResult> {
  return print((onChunk) => generate(model, { ...options, onChunk }), options, asJson);
}

export function answerChat(target: Model | Session, request: ChatRequest, asJson = false): Promise<ChatReply> {
  return print((onChunk) => chat(target, { ...request, onChunk }), request, asJson);
}

/** A call as one line of JSON. Arguments that are cut off or malformed are given as their text. */
export function callLine(call: { name: string; arguments?: object; argumentsText?: string }): string {
  return JSON.stringify({ name: call.name, arguments: call.arguments ?? call.argumentsText });
}

async function print<Result extends GenerateResult>(
  run: (onChunk: (chunk: Chunk) => void) => Promise<Result>,
  { sampler }: Pick<GenerateOptions<unknown>, 'sampler'>,
  asJson: boolean,
): Promise<Result> {
  const printer = new Printer();
  const started = performance.now();
  let firstChunk: number | undefined;
  const result = await run((chunk) => {
    firstChunk ??= performance.now();
    if (!asJson) printer.show(chunk);
  }).finally(() => printer.endLine());

  const speed = measureSpeed(result, (firstChunk ?? started) - started, performance.now() - (firstChunk ?? started));
  if (asJson) console.log(JSON.stringify({ ...result, speed }));
  console.error(summary(result, speed, sampler?.seed === undefined));
  return result;
}

/** Thinking goes to standard error, so that a pipe gets only the answer and the calls. */
class Printer {
  private openLine?: NodeJS.WriteStream;

  show({ text, events = [{ type: 'text', text }] }: Chunk): void {
    for (const event of events) {
      if (event.type === 'text') this.write(process.stdout, event.text);
      else if (event.type === 'thinking') this.write(process.stderr, event.text);
      else if (event.type === 'call-end') {
        this.endLine();
        this.write(process.stdout, `${callLine(event.call)}\n`);
      }
    }
  }

  endLine(): void {
    this.openLine?.write('\n');
    this.openLine = undefined;
  }

  private write(stream: NodeJS.WriteStream, text: string): void {
    if (text === '') return;
    if (this.openLine !== stream) this.endLine();
    const isDim = stream === process.stderr && stream.isTTY && stream.hasColors();
    stream.write(isDim ? `\x1b[2m${text}\x1b[22m` : text);
    this.openLine = text.endsWith('\n') ? undefined : stream;
  }
}

function measureSpeed({ usage, stoppedBy }: GenerateResult, prefillMs: number, decodeMs: number): Speed {
  // The prefill chooses the first token, and decoding the rest, a stop token included.
  const chosen = usage.completionTokens + Number(typeof stoppedBy === 'number');
  return {
    prefill: chosen > 0 ? (1000 * (usage.promptTokens - usage.reusedTokens)) / prefillMs : undefined,
    decode: chosen > 1 ? (1000 * (chosen - 1)) / decodeMs : undefined,
  };
}

function summary(
  { usage, finishReason, seed, speculation }: GenerateResult,
  speed: Speed,
  isSeedDrawn: boolean,
): string {
  const rate = (value?: number): string => (value === undefined ? '' : ` at ${value.toFixed(1)} tokens/s`);
  const parts = [
    `prompt: ${usage.promptTokens} tokens${usage.reusedTokens > 0 ? ` (${usage.reusedTokens} reused)` : ''}${rate(speed.prefill)}`,
    `answer: ${usage.completionTokens} tokens${rate(speed.decode)}`,
    usage.droppedTokens > 0 && `dropped: ${usage.droppedTokens} tokens`,
    usage.droppedMessages > 0 && `dropped: ${usage.droppedMessages} messages`,
    speculation && speculation.drafted > 0 && `draft: ${speculation.accepted} of ${speculation.drafted} accepted`,
    speculation?.error && `drafter failed: ${speculation.error.message}`,
    isSeedDrawn && `seed: ${String(seed)}`,
    `finish: ${finishReason}`,
  ];
  return parts.filter(Boolean).join('; ');
}
