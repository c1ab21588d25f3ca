import type { FunctionTool, Tool } from '../contract/chat';
import type { Token } from '../contract/token';
import type { Tokenizer } from '../contract/tokenizer';
import { checkChoice, TokenstepError } from '../errors';
import { REPLY_MARKERS, type ReplyFormat, type ToolFormat } from './format';
import { readJsonCall } from './json-call';
import { MarkedText } from './marked-text';
import { ReplyWriter, type Reply, type ReplyEvent } from './reply';
import { Scanner, type Reading } from './scanner';
import { readXmlCall } from './xml-call';

/** What a {@link ReplyParser} looks for. */
export interface ReplyOptions {
  /** How the model writes. See {@link detectReplyFormat}. */
  format: ReplyFormat;
  /** The tools that it may call. With none, whatever looks like a call is text. */
  tools?: readonly (Tool | FunctionTool)[];
  /** The generation's stop strings, since its tokens include those that spelled one. */
  stop?: string | readonly string[];
}

/**
 * Separates thinking, text and tool calls as they come. The reply does not depend on how its text was cut into tokens
 * or pushes. Nothing is dropped but markers and the white space beside them: what fails to be a call is text.
 */
export interface ReplyParser {
  /** Takes a chunk's tokens, and gives what is now certain. */
  push(tokens: ArrayLike<Token>): ReplyEvent[];
  /** Ends the reply, and gives what was held back. */
  flush(): ReplyEvent[];
  /** The sum of the events so far. */
  readonly reply: Reply;
}

const { thinkingStart, thinkingEnd, callStart, callEnd, pythonTag } = REPLY_MARKERS;

/**
 * Starts a {@link ReplyParser}.
 *
 * @example
 * ```ts
 * import { createReplyParser, detectReplyFormat, stream, type Model, type Tool } from '@tokenstep/core';
 *
 * async function ask(model: Model, content: string, tools: Tool[]): Promise<void> {
 *   const prompt = model.tokenizer.encodeChat([{ role: 'user', content }], { tools });
 *   const parser = createReplyParser(model.tokenizer, { format: detectReplyFormat(model.tokenizer, prompt), tools });
 *   for await (const chunk of stream(model, { prompt })) console.log(parser.push(chunk.tokens));
 *   console.log(parser.flush(), parser.reply.calls);
 * }
 * ```
 */
export function createReplyParser(tokenizer: Tokenizer, options: ReplyOptions): ReplyParser {
  const { format, stop = [] } = options;
  const tools = (options.tools ?? []).map((tool) => ('function' in tool ? tool.function : tool));
  checkChoice('format.thinking', format.thinking, ['none', 'optional', 'open']);
  if (tools.length > 0) checkChoice('format.toolFormat', format.toolFormat, ['qwen-json', 'qwen-xml', 'llama-json']);
  const [text, input, out] = [new MarkedText(tokenizer, stop), new Scanner(), new ReplyWriter()];
  const reading = readReply(input, out, format, tools);
  let hasEnded = false;
  const read = (pieces: string[], isLast: boolean): ReplyEvent[] => {
    if (hasEnded) throw new TokenstepError('DISPOSED', 'This reply has been flushed: start another parser.');
    // A piece at a time, so that no search for a marker runs over the whole of a long push.
    for (const piece of pieces) {
      input.add(piece);
      if ((hasEnded = isLast)) input.end();
      reading.next();
    }
    return out.take();
  };
  return {
    push: (tokens) =>
      read(
        Array.from(tokens, (token) => text.push(token)),
        false,
      ),
    flush: () => read([text.flush()], true),
    get reply() {
      return out.reply;
    },
  };
}

function* readReply(input: Scanner, out: ReplyWriter, format: ReplyFormat, tools: readonly Tool[]): Reading {
  // A model may open the block again although the prompt did.
  const hasOpened = format.thinking !== 'none' && (yield* input.acceptSpaced(thinkingStart));
  if (hasOpened || format.thinking === 'open') {
    yield* input.until([thinkingEnd], (text) => out.say('thinking', text));
    yield* input.run(/\s/);
  }
  const toolFormat = tools.length > 0 ? format.toolFormat : undefined;
  if (toolFormat === 'llama-json') yield* readBareCalls(input, out, tools);
  else if (toolFormat) yield* readTaggedCalls(input, out, tools, toolFormat);
  yield* input.until([], (text) => out.say('text', text));
  out.end();
}

function* readTaggedCalls(input: Scanner, out: ReplyWriter, tools: readonly Tool[], format: ToolFormat): Reading {
  while (yield* input.until([callStart], (text) => out.say('text', text))) {
    const call = format === 'qwen-xml' ? readXmlCall(input, out, tools) : readJsonCall(input, out, Boolean);
    if (yield* call) yield* input.acceptSpaced(callEnd);
    else out.say('text', callStart);
  }
}

/** No marker tells these from an answer in JSON, so the name must be a tool's. */
function* readBareCalls(input: Scanner, out: ReplyWriter, tools: readonly Tool[]): Reading {
  function* call(opening: string): Reading<boolean> {
    yield* input.acceptSpaced(opening);
    return yield* readJsonCall(input, out, (name) => tools.some((tool) => tool.name === name));
  }
  for (let opening: string = pythonTag; yield* input.attempt(call(opening));) opening = ';';
}
