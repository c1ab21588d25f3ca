import { STOP_TOKEN, type ScriptedOptions } from '@tokenstep/core/testing';
import { vi } from 'vitest';
import { templateModel } from '../../../test/support/template-model';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';

const CALL = '<tool_call>\n<function=weather>\n<parameter=city>\nZürich\n</parameter>\n</function>\n</tool_call>';

export const QUESTION = 'How warm is it?';
export const ANSWER = 'It is mild.';
/** What the second prompt of an agent ends with, if its client sent everything back. */
export const SECOND_PROMPT =
  `<|im_start|>user\n${QUESTION}<|im_end|>\n<|im_start|>assistant\n<think>\nLook it up 🤔\n</think>\n\nOne moment.${CALL}<|im_end|>\n` +
  '<|im_start|>tool\n17 degrees in Zürich<|im_end|>\n<|im_start|>assistant\n<think>\n';

export const parameters = {
  type: 'object' as const,
  properties: { city: { type: 'string' } },
  required: ['city'],
  additionalProperties: false,
};

/** A model that thinks, speaks and calls `weather`. Once it has a result, it thinks and gives `answer`. */
export async function agentModel(answer = ANSWER, options: ScriptedOptions = {}) {
  function script(history: readonly number[]) {
    const bytes = Buffer.from(history);
    const opening = 'assistant\n<think>\n';
    const hasResult = bytes.includes('<|im_start|>tool') || !bytes.includes('Tools:');
    const turn = hasResult ? `Now I know.\n</think>\n\n${answer}` : `Look it up 🤔\n</think>\n\nOne moment.\n${CALL}`;
    return Buffer.from(turn).at(bytes.length - bytes.lastIndexOf(opening) - opening.length) ?? STOP_TOKEN;
  }
  const model = await templateModel(TOOL_TEMPLATES['qwen-xml'], { script, ...options });
  const { results } = vi.spyOn(model.tokenizer, 'encodeChat').mock;
  return { model, lastPrompt: () => model.tokenizer.decode(results.at(-1)?.value) };
}
