import type { Model, Token } from '@tokenstep/core';
import { writePrompt } from './prompt';
import { splitRequest, type ChatRequest } from './request';
import { planThinking } from './thinking';
import { promptTool, readTools } from './tools';

/**
 * The prompt that `chat` would give the model for this request, with its tools and its schema. Nothing is generated, and
 * no turn is dropped. The prompt may be longer than the context, so its length tells whether a conversation fits.
 */
export async function encodeTurn(model: Model, request: Omit<ChatRequest, 'onChunk'>): Promise<readonly Token[]> {
  const { turn, loop } = splitRequest(request);
  const tools = readTools(turn.tools).map(promptTool);
  // A sliding window takes a prompt of any length.
  const window = model.info.contextLength === Infinity ? undefined : true;
  const thinkingPlan = planThinking(turn.thinking);
  return (await writePrompt(model, { ...turn, tools, thinkingPlan }, { window, signal: loop.signal })).tokens;
}
