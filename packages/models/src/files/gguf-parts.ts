const PART = /-(\d{5})-of-(\d{5})(\.gguf)$/i;

/** Which part of a split GGUF file a name says that it is, from 1, and of how many. Any other name is part 1 of 1. */
export function partOf(name: string): { number: number; count: number } {
  const [, number = 0, count = 0] = PART.exec(name)?.map(Number) ?? [];
  return number >= 1 && number <= count ? { number, count } : { number: 1, count: 1 };
}

/** Every part of the file that `name` is a part of, in order. */
export function partNames(name: string): string[] {
  const { count } = partOf(name);
  const nameOf = (index: number): string => name.replace(PART, `-${String(index + 1).padStart(5, '0')}-of-$2$3`);
  return count === 1 ? [name] : Array.from({ length: count }, (_, index) => nameOf(index));
}
