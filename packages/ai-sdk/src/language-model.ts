import type { LanguageModelV3Reasoning, LanguageModelV3Text, SharedV3Warning } from '@ai-sdk/provider';
import { prepareChat, type ChatReply } from '@tokenstep/chat';
import { stream, type Model } from '@tokenstep/core';
import { PartWriter } from './parts';
import { toChatRequest, type ModelSettings } from './request';
import type {
  CallOptions,
  Content,
  Finish,
  NamedModel,
  SpecificationVersion,
  StreamPart,
  TokenstepLanguageModel,
} from './specification';
import { callWarnings } from './warnings';

type Parts = AsyncGenerator<StreamPart, Finish | undefined>;

export function languageModel<Version extends SpecificationVersion>(
  named: NamedModel<Version>,
  model: Model,
  settings: ModelSettings,
): TokenstepLanguageModel<Version> {
  return {
    ...named,
    // Claiming every address keeps the SDK from downloading a file that would only be refused.
    supportedUrls: { '*/*': [/^/] },

    async doGenerate(call) {
      const content: Content[] = [];
      const warnings: SharedV3Warning[] = [];
      let block: LanguageModelV3Text | LanguageModelV3Reasoning = { type: 'text', text: '' };
      for (const parts = answer(model, settings, call); ;) {
        const { done, value: part } = await parts.next();
        if (done) return { content, warnings, ...(part as Finish) };
        if (part.type === 'stream-start') warnings.push(...part.warnings);
        else if (part.type === 'tool-call') content.push(part);
        else if (part.type === 'text-delta' || part.type === 'reasoning-delta') block.text += part.delta;
        else if (part.type === 'text-start' || part.type === 'reasoning-start') {
          content.push((block = { type: part.type === 'text-start' ? 'text' : 'reasoning', text: '' }));
        }
      }
    },

    async doStream(call) {
      const cancel = new AbortController();
      const abortSignal = AbortSignal.any([cancel.signal, ...(call.abortSignal ? [call.abortSignal] : [])]);
      const parts = answer(model, settings, { ...call, abortSignal });
      // A request that cannot be read fails the call, and not its stream.
      const first = await parts.next();
      // A reader that aborts may never read again, and must not keep the grammar.
      abortSignal.addEventListener('abort', () => void parts.return(undefined));
      const readable = new ReadableStream<StreamPart>({
        start: (controller) => controller.enqueue(first.value as StreamPart),
        async pull(controller) {
          const part = await nextPart(parts);
          abortSignal.throwIfAborted();
          controller.enqueue(part);
          if (part.type === 'finish' || part.type === 'error') controller.close();
        },
        async cancel() {
          cancel.abort();
          await parts.return(undefined);
        },
      });
      return { stream: readable };
    },
  };
}

async function nextPart(parts: Parts): Promise<StreamPart> {
  try {
    const { done, value } = await parts.next();
    return done ? { type: 'finish', ...(value as Finish) } : value;
  } catch (error) {
    return { type: 'error', error };
  }
}

/** Every part of a call but the last, which it returns. Nothing is computed until a part is asked for. */
async function* answer(model: Model, settings: ModelSettings, call: CallOptions): Parts {
  call.abortSignal?.throwIfAborted();
  using prepared = await prepareChat(model, toChatRequest(model, settings, call));
  const [reader, writer] = [prepared.reader(), new PartWriter()];
  yield { type: 'stream-start', warnings: callWarnings(call, prepared.format) };
  for await (const chunk of stream(model, prepared.options)) {
    const { events, reply } = await reader.read(chunk);
    for (const event of events) yield* writer.write(event);
    if (!reply) continue;
    yield* writer.close();
    return finishOf(model, reply);
  }
  return undefined;
}

function finishOf(model: Model, reply: ChatReply): Finish {
  const { finishReason: raw, seed, thinkingTokens: reasoning } = reply;
  const hasCalls = reply.calls.length > 0;
  const { promptTokens, reusedTokens, completionTokens } = reply.usage;
  return {
    finishReason: { unified: raw === 'length' ? raw : hasCalls ? 'tool-calls' : 'stop', raw },
    usage: {
      inputTokens: {
        total: promptTokens,
        noCache: promptTokens - reusedTokens,
        cacheRead: reusedTokens,
        cacheWrite: undefined,
      },
      outputTokens: { total: completionTokens, text: completionTokens - reasoning, reasoning },
    },
    providerMetadata: { tokenstep: { seed, fingerprint: model.info.fingerprint } },
  };
}
