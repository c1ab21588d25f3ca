import { TokenstepError, type Model, type Token } from '@tokenstep/core';
import { REPLY_MARKERS } from '@tokenstep/core/authoring';
import { instantiate, type Binding, type Compiler, type Handle, type Matcher } from './binding';
import { COUNTING, PlainTokens, STAND_IN } from './plain-tokens';

/** What the grammars of one model hold. */
export interface GrammarUsage {
  /** Compiled grammars in the cache, at most 32. The least recently used goes first. */
  readonly cached: number;
  /** Places in a grammar that constraints keep until they are disposed of. */
  readonly matchers: number;
  /** The size of WebAssembly's memory, which is reused but never shrinks. */
  readonly bytes: number;
}

const MAX_CACHED = 32;

const MARKERS: readonly string[] = Object.values(REPLY_MARKERS);

const engines = new WeakMap<Model, Promise<Engine>>();

/** One instance of XGrammar with one model's vocabulary. It is collected with the model. */
export class Engine {
  /** The special tokens that are markers of a reply. No other special token is ever allowed. */
  readonly markers: Token[] = [];
  private readonly vocabulary: Uint8Array[];
  /** A token after the model's last, which stands for the end of the text. */
  private readonly end: Token;
  private readonly compiler: Compiler;
  private readonly cache = new Map<string, Handle>();
  private plainTokens?: PlainTokens;
  private matchers = 0;
  private hasFailed = false;

  /** XGrammar fails by aborting, which leaks its stack. So later grammars then get a new instance. */
  static async of(model: Model): Promise<Engine> {
    const known = engines.get(model);
    const engine = await known?.catch(() => undefined);
    if (engine && !engine.hasFailed) return engine;
    if (engines.get(model) === known) engines.set(model, Engine.start(model));
    return engines.get(model) as Promise<Engine>;
  }

  private static async start(model: Model): Promise<Engine> {
    const log = { fault: '' };
    const binding = await instantiate((line) => (log.fault = /^\[FATAL\] \S+ (.*)/.exec(line)?.[1] ?? log.fault));
    return new Engine(binding, log, model);
  }

  private constructor(
    private readonly binding: Binding,
    private readonly log: { fault: string },
    { tokenizer, info }: Model,
  ) {
    this.end = info.vocabSize;
    this.vocabulary = Array.from({ length: info.vocabSize }, (_, token) => {
      const bytes = tokenizer.tokenBytes(token, { skipSpecial: true });
      if (bytes.includes(STAND_IN) || bytes.includes(COUNTING)) return new Uint8Array();
      if (bytes.length > 0 || !MARKERS.includes(tokenizer.decode([token]))) return bytes;
      this.markers.push(token);
      return tokenizer.tokenBytes(token);
    });
    this.compiler = this.guard(() => {
      const [texts, stops] = [new binding.VectorString(), binding.vecIntFromJSArray([this.end])];
      for (const bytes of [...this.vocabulary, new Uint8Array()]) texts.push_back(bytes);
      const tokens = new binding.TokenizerInfo(texts, 'RAW', this.end + 1, stops, false);
      const compiler = new binding.GrammarCompiler(tokens, 1, false);
      for (const handle of [texts, stops, tokens]) handle.delete();
      return compiler;
    });
  }

  get usage(): GrammarUsage {
    return { cached: this.cache.size, matchers: this.matchers, bytes: this.binding.HEAPU8.length };
  }

  /** A handle that the caller deletes, and that outlasts the cache's own. */
  compile(ebnf: string): Handle {
    return this.guard(() => {
      let compiled = this.cache.get(ebnf);
      if (!compiled) {
        const grammar = this.binding.Grammar.FromEBNF(ebnf, 'root');
        compiled = this.compiler.CompileGrammar(grammar);
        grammar.delete();
      }
      this.cache.delete(ebnf);
      this.cache.set(ebnf, compiled);
      if (this.cache.size > MAX_CACHED) {
        const [[oldest, handle]] = this.cache;
        this.cache.delete(oldest);
        handle.delete();
      }
      return compiled.clone();
    });
  }

  createMatcher(compiled: Handle): Matcher {
    const matcher = new this.binding.GrammarMatcher(compiled, undefined, false, -1);
    this.matchers++;
    return matcher;
  }

  deleteMatcher(matcher: Matcher): void {
    this.matchers--;
    matcher.delete();
  }

  /** A bit for each token that may come next. */
  mask(matcher: Matcher): Int32Array {
    if (PlainTokens.areWanted(matcher)) {
      const mask = new Int32Array((this.end >> 5) + 1);
      (this.plainTokens ??= new PlainTokens(this.vocabulary)).fill(matcher, mask);
      return mask;
    }
    const vector = matcher.GetNextTokenBitmask(this.end + 1);
    const mask = this.binding.vecIntToView(vector).slice();
    vector.delete();
    mask[this.end >> 5] &= ~(1 << this.end);
    return mask;
  }

  canEnd(matcher: Matcher): boolean {
    const isAccepted = matcher.AcceptToken(this.end, false);
    if (isAccepted) matcher.Rollback(1);
    return isAccepted;
  }

  /** Runs calls into XGrammar, whose failures are traps or bare pointers. */
  guard<T>(calls: () => T): T {
    try {
      return calls();
    } catch (cause) {
      if (cause instanceof TokenstepError) throw cause;
      this.hasFailed = true;
      const reason = this.log.fault || (cause instanceof Error ? cause.message : 'an exception in C++');
      this.log.fault = '';
      throw new TokenstepError('INVALID_GRAMMAR', `XGrammar failed (${reason}): make the grammar simpler.`, { cause });
    }
  }
}
