import { gunzipSync } from 'node:zlib';
import { choice, defineOutput, jsonEncoding, rawEncoding, type Chunk, type Refusal } from 'tailrace/plugin';

export interface JsonRecord {
  time: string;
  stream?: string;
  log: string;
  part?: number;
  partial?: true;
  malformed?: true;
}

export function parseJsonLines(text: Buffer | string): JsonRecord[] {
  return text
    .toString()
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
}

/** A destination in memory that, like a bucket, keeps one object per chunk id. It outlives agents. */
export class Capture {
  readonly objects = new Map<string, Omit<Chunk, 'gzip'> & { content: Buffer }>();
  attempts = 0;
  down = false;
  /** Runs before a chunk is stored; it may wait, throw, or refuse records. */
  beforeStore?: (chunk: Chunk, signal: AbortSignal) => Refusal | void | Promise<Refusal | void>;

  /** The plugin for an output with `type` equal to this name. */
  plugin(type = 'capture', ordered = false) {
    return defineOutput({
      type,
      description: 'Keeps chunks in memory.',
      options: { format: choice(['json', 'raw']).prefault('json') },
      create: ({ format }) => ({
        encoding: format === 'raw' ? rawEncoding : jsonEncoding,
        ordered,
        write: (chunk, signal) => this.write(chunk, signal),
        close() {},
      }),
    });
  }

  /** Objects in the order of their ids, which is the order in which each source's were written. */
  sortedObjects(tag?: string) {
    return [...this.objects.values()]
      .filter(({ source }) => tag === undefined || source.tag === tag)
      .sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  bytes(tag?: string) {
    return Buffer.concat(this.sortedObjects(tag).map(({ content }) => content));
  }

  records(tag?: string) {
    return parseJsonLines(this.bytes(tag));
  }

  logs(tag?: string) {
    return this.records(tag).map(({ log }) => log);
  }

  private async write(chunk: Chunk, signal: AbortSignal) {
    this.attempts++;
    if (this.down) throw new Error('the destination is down');
    const { gzip, ...description } = chunk;
    let content = gunzipSync(gzip);
    const refusal = await this.beforeStore?.(chunk, signal);
    if (refusal) {
      const lines = content.toString('latin1').split(/(?<=\n)/);
      content = Buffer.from(lines.filter((_, index) => !refusal.records.includes(index)).join(''), 'latin1');
    }
    this.objects.set(chunk.id, { ...description, content });
    return refusal;
  }
}
