import type { Model, ModelInfo, Tokenizer } from '@tokenstep/core';
import { adaptChat } from '@tokenstep/core/authoring';
import { scriptedBackend, type ScriptedOptions } from '@tokenstep/core/testing';
import { byteTokenizer } from '../../packages/core/src/testing/byte-tokenizer';
import { ChatRenderer } from '../../packages/models/src/tokenizer/chat';
import { Placeholders } from '../../packages/models/src/tokenizer/placeholders';

/** A scripted model, with a token for each byte, whose chats go through a Jinja template. */
export async function templateModel(
  source: string,
  options?: ScriptedOptions,
  info?: Partial<ModelInfo>,
): Promise<Model> {
  const definition = { chatTemplates: { default: source }, namedTokens: { bos_token: '<s>', eos_token: '</s>' } };
  const renderer = new ChatRenderer(definition, (conversation, how) => adaptChat(tokenizer, conversation, how));
  const tokenizer: Tokenizer = {
    ...byteTokenizer,
    encodeChat: (messages, how = {}) => byteTokenizer.encode(renderer.render(messages, how, new Placeholders())),
  };
  const model = await scriptedBackend({ contextLength: 65536, ...options }).load('any');
  return Object.create(model, {
    tokenizer: { value: tokenizer },
    info: { value: { ...model.info, ...info } },
    createSequence: { value: model.createSequence.bind(model) },
  });
}
