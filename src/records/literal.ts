/** Constant bytes as words, since storing a few words is cheaper than a call to copy. */
export class Literal {
  readonly length: number;
  private readonly words: Int32Array;

  constructor(content: string | Uint8Array) {
    const bytes = Buffer.from(content);
    const padded = Buffer.concat([bytes], Math.ceil(bytes.length / 4) * 4);
    this.length = bytes.length;
    this.words = Int32Array.from({ length: padded.length / 4 }, (_, index) => padded.readInt32LE(index * 4));
  }

  /** Returns the offset after the bytes. */
  writeTo(target: DataView, at: number): number {
    const { words } = this;
    for (let index = 0; index < words.length; index++) target.setInt32(at + index * 4, words[index]!, true);
    return at + this.length;
  }
}
