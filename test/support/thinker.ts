import type { ModelInfo } from '@tokenstep/core';
import { STOP_TOKEN } from '@tokenstep/core/testing';
import { templateModel } from './template-model';
import { TOOL_TEMPLATES } from './tool-templates';

/** A model whose prompt opens its thinking. It never closes it, and gives `answer` once something else has. */
export function thinker(answer = 'Done.', info?: Partial<ModelInfo>) {
  function script(history: readonly number[]) {
    const text = Buffer.from(history).toString('latin1');
    const turn = text.slice(text.lastIndexOf('assistant\n'));
    const said = /<\/think>\n*([^]*)/.exec(turn)?.[1];
    if (said === undefined) return 'hm'.charCodeAt(turn.length % 2);
    return answer.startsWith(said) && said !== answer ? answer.charCodeAt(said.length) : STOP_TOKEN;
  }
  return templateModel(TOOL_TEMPLATES['qwen-xml'], { script }, info);
}
