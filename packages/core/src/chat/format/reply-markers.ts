/** The text that a model writes around its thinking and its answer. Any of it may be special tokens. */
export interface ReplyMarkers {
  /** Begins the thinking. */
  readonly thinkingStart: string;
  /** Ends the thinking. */
  readonly thinkingEnd: string;
  /** What may come before an answer. A grammar allows only the first. */
  readonly answerStarts?: readonly string[];
  /** What may come after an answer. */
  readonly answerEnd?: string;
}

export const THINK_TAGS: ReplyMarkers = { thinkingStart: '<think>', thinkingEnd: '</think>' };

const COHERE_THINKING = { thinkingStart: '<|START_THINKING|>', thinkingEnd: '<|END_THINKING|>' };

/** The markers of the known families. Where two have the same thinking, the start of an answer tells them apart. */
export const KNOWN_MARKERS: readonly ReplyMarkers[] = [
  // gpt-oss
  {
    thinkingStart: '<|channel|>analysis<|message|>',
    thinkingEnd: '<|end|><|start|>assistant',
    answerStarts: [
      '<|channel|>final<|message|>',
      '<|channel|>final <|constrain|>json<|message|>',
      '<|channel|>commentary<|message|>',
    ],
    answerEnd: '<|end|><|start|>assistant',
  },
  // Gemma 4
  { thinkingStart: '<|channel>thought', thinkingEnd: '<channel|>' },
  // Magistral and Ministral
  { thinkingStart: '[THINK]', thinkingEnd: '[/THINK]' },
  // Kimi K3
  {
    thinkingStart: '<|open|>think<|sep|>',
    thinkingEnd: '<|close|>think<|sep|>',
    answerStarts: ['<|open|>response<|sep|>'],
    answerEnd: '<|close|>response<|sep|>',
  },
  // Command A and Command R7B
  { ...COHERE_THINKING, answerStarts: ['<|START_RESPONSE|>'], answerEnd: '<|END_RESPONSE|>' },
  { ...COHERE_THINKING, answerStarts: ['<|START_TEXT|>'], answerEnd: '<|END_TEXT|>' },
  // Muse
  {
    thinkingStart: ' to=self<|message|>',
    thinkingEnd: '<|eom|><|start|>assistant',
    answerStarts: [' to=user<|message|>'],
    answerEnd: '<|eom|><|start|>assistant',
  },
  // Solar
  {
    thinkingStart: '<|think|>',
    thinkingEnd: '<|end|><|begin|>assistant',
    answerStarts: ['<|content|>'],
    answerEnd: '<|end|><|begin|>assistant',
  },
  // Granite 3.3
  { ...THINK_TAGS, answerStarts: ['<response>'], answerEnd: '</response>' },
  // Apertus, Apriel, Seed, MiniMax M3, K2 Horizon and Hunyuan
  { thinkingStart: '<|inner_prefix|>', thinkingEnd: '<|inner_suffix|>' },
  { thinkingStart: 'Here are my reasoning steps:', thinkingEnd: '[BEGIN FINAL RESPONSE]' },
  { thinkingStart: '<seed:think>', thinkingEnd: '</seed:think>' },
  { thinkingStart: '<mm:think>', thinkingEnd: '</mm:think>' },
  { thinkingStart: '<ifm|think>', thinkingEnd: '</ifm|think>' },
  { thinkingStart: '<think:opensource>', thinkingEnd: '</think:opensource>' },
  THINK_TAGS,
];
