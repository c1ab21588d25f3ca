import type { SharedV3Warning } from '@ai-sdk/provider';
import type { ReplyFormat } from '@tokenstep/core';
import type { CallOptions } from './specification';

const unsupported = (feature: string, details?: string): SharedV3Warning => ({
  type: 'unsupported',
  feature,
  ...(details && { details }),
});

/** The settings of a call to a language model that have no effect. */
export function callWarnings(call: CallOptions, { thinking }: ReplyFormat): SharedV3Warning[] {
  const { prompt, tools = [], reasoning = 'provider-default' } = call;
  const warnings: SharedV3Warning[] = [];
  for (const tool of tools) {
    if (tool.type === 'provider') warnings.push(unsupported(`the provider's tool ${tool.id}`));
    else if (tool.inputExamples) warnings.push(unsupported(`inputExamples of ${tool.name}`));
  }
  const asksToThink = reasoning !== 'provider-default' && reasoning !== 'none';
  if (asksToThink && thinking === 'none') warnings.push(unsupported('reasoning', 'This model does not think.'));
  if (call.includeRawChunks) warnings.push(unsupported('includeRawChunks', 'The model runs in this process.'));
  const hasCustomPart = prompt.some(
    ({ role, content }) => role !== 'system' && content.some(({ type }) => type === 'custom'),
  );
  if (hasCustomPart) warnings.push(unsupported('custom parts', 'They are left out of the prompt.'));
  return [...warnings, ...sharedWarnings(call)];
}

/** The same for the settings that every kind of model is given. */
export function sharedWarnings({
  headers = {},
  providerOptions,
}: Pick<CallOptions, 'headers' | 'providerOptions'>): SharedV3Warning[] {
  const warnings: SharedV3Warning[] = [];
  if (providerOptions?.tokenstep)
    warnings.push(unsupported('providerOptions.tokenstep: give settings with the name of the model'));
  // The SDK sets the user agent by itself.
  const hasHeaders = Object.entries(headers).some(
    ([name, value]) => value !== undefined && name.toLowerCase() !== 'user-agent',
  );
  if (hasHeaders) warnings.push(unsupported('headers', 'The model runs in this process.'));
  return warnings;
}
