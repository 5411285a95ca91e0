import type { Writable } from 'node:stream';
import { promisify } from 'node:util';
import { createGunzip } from 'node:zlib';
import {
  choice,
  defineOutput,
  errorCode,
  jsonWithIdentityEncoding,
  OutputClosedError,
  printableLines,
  rawEncoding,
  type Chunk,
  type Output,
} from 'tailrace/plugin';

const INFLATE_STEP_BYTES = 256 * 1024;

export function streamOutput(stream: Writable & { isTTY?: boolean }, format: 'json' | 'raw'): Output {
  const write = promisify((bytes: Buffer | string, done: (error?: Error | null) => void) =>
    stream.write(bytes, done),
  );
  // Errors reach the write that caused them.
  const ignore = (): void => {};
  stream.on('error', ignore);

  /** How far each unfinished chunk got. A write cannot be taken back, so a retry goes on from there. */
  const printedBytes = new Map<string, number>();

  /** Inflates in steps, since a chunk can hold a thousand times its size, and prints only whole lines. */
  async function print({ id, gzip }: Chunk, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    let carried: Buffer = Buffer.alloc(0);
    let offset = 0;
    for await (const piece of createGunzip({ chunkSize: INFLATE_STEP_BYTES }).end(gzip)) {
      signal.throwIfAborted();
      const bytes = Buffer.concat([carried, piece as Buffer]);
      const lines = bytes.subarray(0, bytes.lastIndexOf(0x0a) + 1);
      carried = bytes.subarray(lines.length);
      const fresh = lines.subarray((printedBytes.get(id) ?? 0) - offset);
      offset += lines.length;
      if (fresh.length === 0) continue;
      await write(stream.isTTY ? printableLines(fresh) : fresh).catch((error: unknown) => {
        throw errorCode(error) === 'EPIPE' ? new OutputClosedError('standard output was closed') : error;
      });
      printedBytes.set(id, offset);
    }
    // Past its deadline even a complete attempt is retried.
    signal.throwIfAborted();
    printedBytes.delete(id);
  }

  let last: Promise<void> = Promise.resolve();
  return {
    encoding: format === 'raw' ? rawEncoding : jsonWithIdentityEncoding,
    ordered: true,
    write: (chunk, signal) => (last = last.catch(ignore).then(() => print(chunk, signal))),
    close: () => void stream.off('error', ignore),
  };
}

export const stdoutOutput = defineOutput({
  type: 'stdout',
  description: 'Prints records. Each JSON line also names its source.',
  options: { format: choice(['json', 'raw']).prefault('json').describe("`raw` is the application's bytes.") },
  defaults: { flush_interval: '1s' },
  fromTarget: (target) => (['-', 'stdout', 'stdout://'].includes(target) ? {} : undefined),
  create: (options) => streamOutput(process.stdout, options.format),
});
