import type { Writable } from 'node:stream';
import { promisify } from 'node:util';
import { createGunzip } from 'node:zlib';
import {
  choice,
  defineOutput,
  jsonWithIdentityEncoding,
  printableLines,
  rawEncoding,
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

  /** Inflates in steps, since a chunk can hold a thousand times its size, and prints only whole lines. */
  async function print(gzip: Buffer, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    let carried: Buffer = Buffer.alloc(0);
    for await (const piece of createGunzip({ chunkSize: INFLATE_STEP_BYTES }).end(gzip)) {
      signal.throwIfAborted();
      const bytes = Buffer.concat([carried, piece as Buffer]);
      const lines = bytes.subarray(0, bytes.lastIndexOf(0x0a) + 1);
      carried = bytes.subarray(lines.length);
      await write(stream.isTTY ? printableLines(lines) : lines);
    }
  }

  let last: Promise<void> = Promise.resolve();
  return {
    encoding: format === 'raw' ? rawEncoding : jsonWithIdentityEncoding,
    ordered: true,
    write: (chunk, signal) => (last = last.catch(ignore).then(() => print(chunk.gzip, signal))),
    close: () => void stream.off('error', ignore),
  };
}

export const stdoutOutput = defineOutput({
  type: 'stdout',
  description: 'Prints records. Each JSON line also names its source.',
  options: { format: choice(['json', 'raw']).prefault('json').describe("`raw` is the application's bytes.") },
  flushInterval: '1s',
  fromTarget: (target) => (['-', 'stdout', 'stdout://'].includes(target) ? {} : undefined),
  create: (options) => streamOutput(process.stdout, options.format),
});
