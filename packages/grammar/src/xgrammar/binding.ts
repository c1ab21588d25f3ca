import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { compileFunction } from 'node:vm';
import { TokenstepError } from '@tokenstep/core';
import { dependencies } from '../../package.json';

/** An object in WebAssembly's memory, which lasts until it and all its clones are deleted. */
export interface Handle {
  clone(): this;
  delete(): void;
}

export interface Matcher extends Handle {
  AcceptToken(token: number, verbose: false): boolean;
  /** Counts as one token for `Rollback`. */
  AcceptString(bytes: Uint8Array, verbose: false): boolean;
  Rollback(tokens: number): void;
  GetNextTokenBitmask(vocabSize: number): Handle;
  FindJumpForwardString(): string;
}

export interface Compiler extends Handle {
  CompileGrammar(grammar: Handle): Handle;
}

/** The part of XGrammar's Embind interface that is used. */
export interface Binding {
  readonly HEAPU8: Uint8Array;
  readonly Grammar: { FromEBNF(ebnf: string, root: string): Handle };
  readonly VectorString: new () => Handle & { push_back(bytes: Uint8Array): void };
  readonly TokenizerInfo: new (
    vocabulary: Handle,
    type: 'RAW',
    size: number,
    stops: Handle,
    addsSpace: false,
  ) => Handle;
  readonly GrammarCompiler: new (info: Handle, threads: 1, caches: false) => Compiler;
  readonly GrammarMatcher: new (compiled: Handle, stops: undefined, endsWithoutStop: false, maxRollback: -1) => Matcher;
  vecIntFromJSArray(values: number[]): Handle;
  vecIntToView(vector: Handle): Int32Array;
}

type Factory = (options: Record<'print' | 'printErr', (line: string) => void>) => Promise<Binding>;

let factory: Promise<Factory> | undefined;

/** A new instance of XGrammar, with a memory of its own, that logs to `onLog` and not to the console. */
export async function instantiate(onLog: (line: string) => void): Promise<Binding> {
  return (await (factory ??= loadFactory()))({ print: onLog, printErr: onLog });
}

/**
 * The package is a CommonJS bundle that declares itself an ES module, so Node 20 can neither import nor require it. Its
 * wrappers also give a mask only as a promise, and share one instance. So the bundle is evaluated here, and made to
 * export the factory beneath them. That is why its version is pinned.
 */
async function loadFactory(): Promise<Factory> {
  const filename = findBundle();
  const source = (await readFile(filename, 'utf8')).replace('exports.default = index;', 'exports.default = Module;');
  const exported = {} as { default: Factory };
  // With none of these globals in sight, it reads no file and installs no handler.
  const names = ['exports', 'module', 'location', 'process', 'window', 'document'];
  (compileFunction(source, names, { filename }) as (...values: unknown[]) => void)(exported, {}, { href: '' });
  return exported.default;
}

/** A bundler cannot see that it is needed. */
function findBundle(): string {
  const name = '@mlc-ai/web-xgrammar';
  try {
    return createRequire(import.meta.url).resolve(name);
  } catch (cause) {
    const remedy = `install ${name}@${dependencies[name]} where the program, or its bundle, can find it`;
    throw new TokenstepError('BACKEND_UNAVAILABLE', `Grammars need XGrammar, which is missing: ${remedy}.`, { cause });
  }
}
