import type { Lora } from '@tokenstep/core';
import { InvalidArgumentError, Option } from 'commander';

export const MODEL_ARGUMENT = [
  '<model>',
  'a .gguf file, a Hugging Face model folder, hf:owner/repo[/file.gguf|:Q4_K_M], or an address on huggingface.co',
] as const;

/** The unit of the flags that end in `-mib`. */
export const MIB = 1 << 20;

/** Parses a flag whose value is a whole number of at least `min`. */
export function integer(min: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min) return Number(text);
    throw new InvalidArgumentError(`It must be an integer of ${min} or more.`);
  };
}

/** Parses a flag whose value is a number. Its range is for the code that uses it to check. */
export function decimal(text: string): number {
  if (/^-?(\d+\.?\d*|\.\d+)(e-?\d+)?$/i.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a number, such as 0.8.');
}

/** A flag whose value is a format of weights, in any case, since llama.cpp and the names of files write `Q8_0`. */
export function formatOption(flags: string, description: string): Option {
  const formats = ['q8_0', 'q4_0'];
  return new Option(flags, description).choices(formats).argParser((text) => {
    if (formats.includes(text.toLowerCase())) return text.toLowerCase();
    throw new InvalidArgumentError(`Allowed choices are ${formats.join(', ')}.`);
  });
}

/** Gathers a flag that may be given several times, reading `\n`, `\t` and `\\` as escapes. */
export function escapedList(text: string, earlier: string[] = []): string[] {
  return [
    ...earlier,
    text.replace(/\\([nt\\])/g, (_, letter) => (letter === 'n' ? '\n' : letter === 't' ? '\t' : '\\')),
  ];
}

/** Gathers `--lora`, each of which is an adapter's source, and perhaps `@` and a scale. */
export function loraList(text: string, earlier: Lora[] = []): Lora[] {
  const scaled = /^(.+)@(-?[\d.]+)$/s.exec(text);
  return [...earlier, scaled ? { source: scaled[1], scale: decimal(scaled[2]) } : { source: text }];
}

/** Gathers `--variant name=adapter`. A name that is given again gets several adapters. */
export function variantList(text: string, earlier = new Map<string, Lora[]>()): Map<string, Lora[]> {
  const named = /^([^=]+)=(.+)$/s.exec(text);
  if (!named) throw new InvalidArgumentError('It must be a name, = and an adapter, as in legal=./legal-lora.');
  return earlier.set(named[1], loraList(named[2], earlier.get(named[1])));
}
