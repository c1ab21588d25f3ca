/** Which generation a record is of. */
export interface GenerationInfo {
  /** The caller's name for the request. */
  readonly requestId?: string;
  /** The caller's name for the session. */
  readonly sessionId?: string;
  /** The caller's name for the model, or else its architecture. */
  readonly modelName: string;
  /** The model's fingerprint. */
  readonly fingerprint: string;
  /** Whether it answers messages. */
  readonly isChat: boolean;
  /** Which of several completions it is, from 0. */
  readonly completion: number;
  /** The most tokens to generate, if there was a limit. */
  readonly maxTokens?: number;
  /** The most tokens in a greedy chunk, if chunks were allowed. */
  readonly greedyChunk?: number;
  /** Present if it has a drafter. */
  readonly speculation?: SpeculationSettings;
  /** The clock's reading when it began. Every other time in its records is in milliseconds since then. */
  readonly startedAt: number;
}

/** How a generation drafts. */
export interface SpeculationSettings {
  /** The drafter's name, or `'custom'`. */
  readonly drafter: string;
  /** How the length of a draft is decided. */
  readonly policy: 'adaptive' | 'fixed' | 'custom';
  /** The shortest draft of a fixed policy. */
  readonly minLength?: number;
  /** The longest draft of a fixed policy. */
  readonly maxLength?: number;
}
