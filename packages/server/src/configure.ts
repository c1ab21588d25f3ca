import type { Drafter, GenerateOptions, Model, ReplyFormat, Sampler, SequenceOptions } from '@tokenstep/core';
import type { OptionNames } from '@tokenstep/core/authoring';
import type { SamplerOptions } from '@tokenstep/sampler';
import type { Observer } from '@tokenstep/telemetry';

/**
 * Decides how one request is generated. It is called once the request has been checked and admitted, and before
 * anything is computed. A `Response` refuses the request, and is sent as it is.
 */
export type Configure = (
  context: RequestContext,
) => RequestSettings | Response | undefined | Promise<RequestSettings | Response | undefined>;

/** What {@link Configure} is told. */
export interface RequestContext {
  /** For its URL and headers. Its body has been read. */
  readonly request: Request;
  /** The body, without the parameters that were null. */
  readonly body: Readonly<Record<string, unknown>>;
  /** The `id` of the response, and the `requestId` of its telemetry. */
  readonly id: string;
  /** The name that the request gave. */
  readonly modelName: string;
  /** The model that answers it, even if that name is given to another meanwhile. */
  readonly model: Model;
  /** What the request asks of a sampler. The default sampler is `createSampler(sampling)`. It is empty on a route that generates nothing. */
  readonly sampling: Readonly<SamplerOptions>;
}

/** What {@link Configure} may set. Options that `generate` has too mean what they mean there. */
export interface RequestSettings extends SequenceOptions, Pick<GenerateOptions, 'draftLength' | 'hooks'> {
  /** Default: the model's prediction head if one was loaded, and lookup otherwise. `false` turns that off. */
  drafter?: Drafter | false;
  /** Takes the default's place. The grammar of `response_format` and `tool_choice` still masks the logits that it sees. */
  sampler?: Sampler<unknown>;
  /** They hear of this request's generations. */
  observers?: readonly Observer[];
  /** How the model writes thinking and tool calls, where its chat template does not show that. */
  replyFormat?: Partial<ReplyFormat>;
}

export const SETTINGS: OptionNames<RequestSettings> = {
  sampler: true,
  drafter: true,
  draftLength: true,
  hooks: true,
  observers: true,
  priority: true,
  cacheKey: true,
  sharePrefix: true,
  replyFormat: true,
};
