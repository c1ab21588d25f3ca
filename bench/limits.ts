import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** What the machine can do at most, on some number of threads. */
export interface Limits {
  /** Bytes read from memory a second. */
  readonly bandwidth: number;
  /** Products of 8-bit integers added up a second. */
  readonly integerPeak: number;
}

const path = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

/** Builds limits.cpp for this processor, and returns what runs it. */
export function limitMeter(threads: number): () => Limits {
  const native = process.arch === 'arm64' ? '-mcpu=native' : '-march=native';
  const flags = ['-std=c++20', '-O2', '-pthread', native, '-I', path('../packages/native/cpp')];
  const sources = [path('limits.cpp'), path('../packages/native/cpp/system/memory.cpp')];
  mkdirSync(path('build'), { recursive: true });
  execFileSync(process.env.CXX ?? 'c++', [...flags, ...sources, '-o', path('build/limits')]);
  return () => {
    const output = execFileSync(path('build/limits'), [String(threads)], { encoding: 'utf8' });
    const [bandwidth, integerPeak] = output.split(' ').map(Number);
    return { bandwidth, integerPeak };
  };
}
