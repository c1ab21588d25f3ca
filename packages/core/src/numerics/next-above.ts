/**
 * The first index from `index` whose logit is above `bar` or is NaN, or `count` if there is none. The bar is rounded to
 * a float32, as the logits are.
 */
export function nextAbove(logits: Float32Array, index: number, count: number, bar: number): number {
  // Filters and reductions spend most of their time here. Rounding the bar lets the JavaScript engine compare in
  // float32, and testing eight logits in each round halves the time again.
  const most = Math.fround(bar);
  for (const end = count - 7; index < end; index += 8) {
    if (!(logits[index] <= most && logits[index + 1] <= most && logits[index + 2] <= most)) break;
    if (!(logits[index + 3] <= most && logits[index + 4] <= most && logits[index + 5] <= most)) break;
    if (!(logits[index + 6] <= most && logits[index + 7] <= most)) break;
  }
  while (index < count && logits[index] <= most) index++;
  return index;
}
