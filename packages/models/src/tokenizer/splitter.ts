import { Tokenizer as LibraryTokenizer, SplitPreTokenizer } from '@huggingface/tokenizers';
import { isRecord } from '@tokenstep/core/authoring';
import { invalidModel, pastLimit } from '../errors';
import { Settings } from '../files/settings';
import { LIMITS } from '../limits';
import type { Pipeline } from './definition';
import { steps } from './steps';
import { GPT2_WORDS, splitOn, WORD_SPLITS } from './word-splits';

type Parts = Omit<Pipeline, 'model'>;

/** The normalizers and pre-tokenizers of a byte-level vocabulary. */
export interface Splitter {
  /** Whether they are those of the families that we know, which are quick and lose nothing of a normalised text. */
  readonly isKnown: boolean;
  normalize(text: string): string;
  /** The words of a text. Unless `isKnown`, they are already spelled as the vocabulary spells bytes. */
  split(text: string): Iterable<string>;
}

const KNOWN_PATTERNS = WORD_SPLITS.flatMap(({ patterns, isQuadratic }) => (isQuadratic ? [] : patterns));

// prettier-ignore
const STEP_TYPES = [
  'NFC', 'NFD', 'NFKC', 'NFKD', 'Lowercase', 'Strip', 'StripAccents', 'Prepend', 'Replace',
  'ByteLevel', 'Split', 'Punctuation', 'Whitespace', 'WhitespaceSplit',
];

/** The library is given no vocabulary, since it takes a second to index a large one. */
export function createSplitter(path: string, pipeline: Parts): Splitter {
  const all = explicitSteps(path, pipeline);
  checkSteps(path, all);
  const guarded = <T>(run: () => T): T => {
    try {
      return run();
    } catch (error) {
      throw invalidModel(path, `has a tokenizer that cannot be used (${(error as Error).message})`, error);
    }
  };
  const parts = { normalizer: pipeline.normalizer, pre_tokenizer: withExplicitPatterns(pipeline.pre_tokenizer) };
  const rest = { model: { type: 'BPE', vocab: {}, merges: [] }, added_tokens: [], post_processor: null, decoder: null };
  const library = guarded(() => new LibraryTokenizer({ ...parts, ...rest }, {}));
  const normalize = (text: string): string => guarded(() => library.normalizer?.normalize(text) ?? text);
  const byteLevelAt = all.findIndex((step) => step.get('type') === 'ByteLevel');
  if (all.every(isKnown) && byteLevelAt >= 0 && byteLevelAt === all.length - 1) {
    // The library would cut and spell a whole text at once, so only its translation of the patterns is used.
    const patterns = all.filter((step) => step.get('type') === 'Split').map(patternOf);
    return { isKnown: true, normalize, split: (text) => wordsOf(normalize(text), patterns) };
  }
  return {
    isKnown: false,
    normalize,
    split(text) {
      const normalized = normalize(text);
      return guarded(() => library.pre_tokenizer?.pre_tokenize(normalized) ?? [normalized]);
    },
  };
}

function patternOf(step: Settings): RegExp {
  const pattern = { Regex: step.section('pattern').text('Regex') };
  return new SplitPreTokenizer({ type: 'Split', pattern, behavior: 'Isolated', invert: false }).pattern as RegExp;
}

/** Cuts a text by one pattern after another. Each match is a word, and so is what lies between two. None is empty. */
function* wordsOf(text: string, [pattern, ...later]: readonly (RegExp | undefined)[]): Generator<string> {
  if (!pattern) {
    yield text;
    return;
  }
  for (let done = 0; done < text.length;) {
    // Another text may have used the pattern since the last word.
    pattern.lastIndex = done;
    const match = pattern.exec(text);
    const start = match?.index ?? text.length;
    const words = [text.slice(done, start), match?.[0] ?? ''];
    done = start + words[1].length;
    for (const word of words) {
      if (word === '') continue;
      if (later.length === 0) yield word;
      else yield* wordsOf(word, later);
    }
  }
}

/** Every step, in order, as the library is given it. */
export function explicitSteps(path: string, { normalizer, pre_tokenizer }: Parts): Settings[] {
  const json = new Settings(path, { normalizer, pre_tokenizer: withExplicitPatterns(pre_tokenizer) });
  return [...steps(json, 'normalizer', 'normalizers'), ...steps(json, 'pre_tokenizer', 'pretokenizers')];
}

/** Bounds the memory that the steps can take. A deadline bounds the time of those that are not known. */
function checkSteps(path: string, all: readonly Settings[]): void {
  if (all.length > LIMITS.tokenizerSteps) throw pastLimit(path, LIMITS.tokenizerSteps, 'steps before its merges');
  let growth = 1;
  for (const step of all) {
    const type = step.text('type');
    step.allowOnly('type', ...STEP_TYPES);
    if (type === 'Split' || type === 'Replace') checkPattern(step.section('pattern'));
    // The library would take the others for the first.
    if (type === 'Split') step.allowOnly('behavior', 'Isolated', 'Removed');
    const inserted = step.text('content', '') + step.text('prepend', '');
    // It would also read $` as all that came before.
    if (inserted.includes('$')) step.allowOnly('content');
    growth *= type === 'ByteLevel' ? 4 : 1 + inserted.length;
  }
  if (growth > LIMITS.textGrowth) throw pastLimit(path, LIMITS.textGrowth, 'characters to make of one');
}

function checkPattern(pattern: Settings): void {
  const { length } = pattern.text(Object.hasOwn(pattern.values, 'Regex') ? 'Regex' : 'String');
  if (length > LIMITS.patternLength) throw pastLimit(pattern.path, LIMITS.patternLength, 'characters in a pattern');
}

function isKnown(step: Settings): boolean {
  const isUnset = (key: string): boolean => !step.get(key);
  if (step.get('type') === 'NFC') return true;
  if (step.get('type') === 'ByteLevel') return isUnset('add_prefix_space');
  const isSplit = step.get('type') === 'Split' && step.get('behavior') === 'Isolated' && isUnset('invert');
  return isSplit && KNOWN_PATTERNS.includes(step.section('pattern').text('Regex', ''));
}

/**
 * The library's built-in patterns use JavaScript's `\s` and `\d`, which differ from the reference's on U+FEFF, U+0085
 * and numerals outside ASCII. It translates a pattern that is spelled out correctly, so spell them out.
 */
function withExplicitPatterns(step: unknown): unknown {
  if (!isRecord(step)) return step;
  if (Array.isArray(step.pretokenizers))
    return { ...step, pretokenizers: step.pretokenizers.map(withExplicitPatterns) };
  if (step.type === 'Digits') return splitOn(step.individual_digits ? String.raw`\p{N}` : String.raw`\p{N}+`);
  // A prefix space must be added before the split, so that rare setting keeps the library's pattern.
  if (step.type !== 'ByteLevel' || step.use_regex === false || step.add_prefix_space) return step;
  return { type: 'Sequence', pretokenizers: [splitOn(GPT2_WORDS), { ...step, use_regex: false }] };
}
