import { InvalidArgumentError } from 'commander';

/** Parses a flag whose value is a whole number of at least `min`. */
export function integer(min: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min) return Number(text);
    throw new InvalidArgumentError(`It must be an integer of ${min} or more.`);
  };
}
