import type { GenerationInfo } from '../generation-info';
import type { TokenRecord } from '../observer';
import type { Profile } from '../profile';
import { generationLabels } from './metrics';

/** An attribute that is undefined is left out. */
export type SpanAttributes = Record<string, string | number | boolean | string[] | undefined>;

export function startAttributes(generation: GenerationInfo): SpanAttributes {
  const { speculation } = generation;
  return {
    ...generationLabels(generation),
    'gen_ai.request.max_tokens': generation.maxTokens,
    'gen_ai.conversation.id': generation.sessionId,
    'tokenstep.request.id': generation.requestId,
    'tokenstep.completion': generation.completion,
    'tokenstep.model.fingerprint': generation.fingerprint,
    'tokenstep.greedy_chunk': generation.greedyChunk,
    'tokenstep.draft.drafter': speculation?.drafter,
    'tokenstep.draft.policy': speculation?.policy,
    'tokenstep.draft.min_length': speculation?.minLength,
    'tokenstep.draft.max_length': speculation?.maxLength,
  };
}

export function endAttributes(profile: Profile): SpanAttributes {
  const { finishReason, content, speculation, sessionTokens } = profile;
  const message = (role: string, text: string, more?: object): string =>
    JSON.stringify([{ role, parts: [{ type: 'text', content: text }], ...more }]);
  const phases = Object.entries(profile.phases).map(([phase, { ms }]): [string, number] => [
    `tokenstep.phase.${phase.replace(/[A-Z]/g, '_$&').toLowerCase()}.ms`,
    ms,
  ]);
  return {
    'error.type': profile.errorType,
    'gen_ai.request.seed': profile.seed,
    'gen_ai.response.model': profile.generation.modelName,
    'gen_ai.response.finish_reasons': [finishReason],
    'gen_ai.usage.input_tokens': profile.promptTokens,
    'gen_ai.usage.cache_read.input_tokens': profile.reusedTokens,
    'gen_ai.usage.output_tokens': profile.emittedTokens,
    'gen_ai.input.messages': content && message('user', content.prompt),
    'gen_ai.output.messages': content && message('assistant', content.output, { finish_reason: finishReason }),
    'tokenstep.committed_tokens': profile.committedTokens,
    'tokenstep.injected_tokens': profile.injectedTokens,
    'tokenstep.session.tokens_before': sessionTokens?.before,
    'tokenstep.session.tokens_after': sessionTokens?.after,
    'tokenstep.draft.accepted': speculation?.accepted,
    'tokenstep.draft.rejected': speculation?.rejected,
    'tokenstep.time_to_first_token_ms': profile.timeToFirstTokenMs,
    ...Object.fromEntries(phases),
    'tokenstep.phase.other.ms': profile.otherMs,
  };
}

export function tokenAttributes(token: TokenRecord): SpanAttributes {
  return {
    'tokenstep.token.index': token.index,
    'tokenstep.token.batch_rows': token.batchRows,
    'tokenstep.token.wait_ms': token.waitMs,
    'tokenstep.token.compute_ms': token.computeMs,
    'tokenstep.token.origin': token.origin,
    'tokenstep.token.entropy': token.signals?.entropy,
    'tokenstep.token.id': token.content?.token,
    'tokenstep.token.text': token.content?.text,
  };
}
