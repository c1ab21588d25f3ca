const PART = /-(\d{5})-of-(\d{5})(\.gguf)$/i;

/** Every part of the split GGUF file that `name` is a part of, in order. A name without a part number is alone. */
export function partNames(name: string): string[] {
  const count = Number(PART.exec(name)?.[2] ?? 0);
  const nameOf = (index: number): string => name.replace(PART, `-${String(index + 1).padStart(5, '0')}-of-$2$3`);
  const names = Array.from({ length: count }, (_, index) => nameOf(index));
  return names.includes(name) ? names : [name];
}
