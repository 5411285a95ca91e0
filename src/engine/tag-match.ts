/** Whether a tag fits a pattern in which `*` stands for any text, dots included. */
export function tagMatches(pattern: string, tag: string): boolean {
  const [first, ...middle] = pattern.split('*') as [string, ...string[]];
  const last = middle.pop();
  if (last === undefined) return tag === first;
  if (!tag.startsWith(first)) return false;
  // The earliest place for each piece is always as good as any, so nothing backtracks.
  let from = first.length;
  for (const piece of middle) {
    const found = tag.indexOf(piece, from);
    if (found < 0) return false;
    from = found + piece.length;
  }
  return tag.length - last.length >= from && tag.endsWith(last);
}
