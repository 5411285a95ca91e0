/** The last offset up to `limit` that does not divide a UTF-8 character. */
export function characterBoundary(bytes: Buffer, limit: number): number {
  for (let back = 0; back < 4; back++) if ((bytes[limit - back]! & 0xc0) !== 0x80) return limit - back;
  return limit;
}
