/** What a model's files, and the hub, may ask of us. docs/limits.md states them. */
export const LIMITS = {
  /** A header, or a JSON or template file. */
  headerBytes: 64 << 20,
  /** The values in one of those, those in lists included. */
  headerValues: 1 << 22,
  /** The keys of a GGUF file, and its tensors. */
  ggufEntries: 1 << 16,
  jsonDepth: 64,
  /** They share their weights, so the size of the file does not bound their number. */
  bdhLayers: 256,
  redirects: 10,
  /** Tries of a request in a row, of which none brings a new byte. */
  tries: 6,
  /** The longest that the hub may ask us to wait. Its rate limits are counted over five minutes. */
  retryAfterSeconds: 300,
  listPages: 1000,
  /** Hugging Face's client says that the hub sends no larger file whole over HTTP, so one is asked for in ranges. */
  responseBytes: 50_000_000_000,
  /** Token ids are below this. */
  tokens: 1 << 22,
  addedTokens: 1 << 15,
  addedTokenLength: 256,
  /** Normalizers and pre-tokenizers, together. */
  tokenizerSteps: 32,
  patternLength: 4096,
  /** How many times longer those steps could make a text. */
  textGrowth: 64,
  /** The time to encode a text with steps that are not those of a known family. */
  patternMs: { base: 2000, perCharacter: 0.02 },
  /** The messages, tools and variables that a template is given. */
  chatDepth: 256,
  templateLength: 1 << 18,
  /** As in Jinja's sandbox. */
  templateRange: 100_000,
  templateDepth: 512,
  /** The parameters of a macro, and the variables of a loop. */
  templateNames: 64,
  /** The length of a text or a list in a template, and the work of rendering it: so much, and more for its input. */
  templateText: { base: 1 << 20, perInput: 8 },
  templateWork: { base: 1 << 25, perInput: 256 },
} as const;
