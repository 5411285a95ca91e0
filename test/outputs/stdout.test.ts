import { Writable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import type { Chunk } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { stdoutOutput, streamOutput } from '../../plugins/outputs/stdout.ts';
import { parseJsonLines } from '../support/capture.ts';
import { deliverySuite } from './delivery-suite.ts';

/** Like process.stdout, and unlike other streams, it can be written to again after an error. */
function fakeStdout(isTTY = false) {
  const state = { failing: false, written: [] as Buffer[] };
  const write = (bytes: Buffer | string, done: (error?: Error) => void) => {
    if (!state.failing) state.written.push(Buffer.from(bytes));
    done(state.failing ? new Error('write ENOSPC') : undefined);
  };
  return { state, stream: { isTTY, write, on() {}, off() {} } as unknown as NodeJS.WriteStream };
}

deliverySuite('stdout', () => {
  const { state, stream } = fakeStdout();
  return {
    output: { type: 'captured_stdout' },
    plugin: { ...stdoutOutput, type: 'captured_stdout', create: () => streamOutput(stream, 'json') },
    received: () =>
      parseJsonLines(Buffer.concat(state.written)).map((record) => ({
        pod: (record as unknown as { kubernetes: { pod_name: string } }).kubernetes.pod_name,
        log: record.log,
      })),
    setFailing: (failing) => void (state.failing = failing),
  };
});

test.each([
  [true, 'a\\u001b[2J\tb\\u009b\n'],
  [false, 'a\u001b[2J\tb\u009b\n'],
])('control characters are escaped only for a terminal (%s)', async (isTTY, expected) => {
  const { state, stream } = fakeStdout(isTTY);
  await streamOutput(stream, 'raw').write(
    { gzip: gzipSync('a\u001b[2J\tb\u009b\n') } as Chunk,
    new AbortController().signal,
  );
  expect(Buffer.concat(state.written).toString()).toBe(expected);
});

test.each([1, 200_000])('a retry after a paused reader prints none of %i lines twice', async (count) => {
  const text = Array.from({ length: count }, (_, index) => `line ${index}\n`).join('');
  const attempt = new AbortController();
  let printed = '';
  const stream = new Writable({
    write(bytes: Buffer, _encoding, done) {
      printed += bytes.toString();
      attempt.abort(new Error('deadline'));
      done();
    },
  });
  const output = streamOutput(stream, 'raw');
  const chunk = { id: 'a', gzip: gzipSync(text) } as Chunk;
  await expect(output.write(chunk, attempt.signal)).rejects.toThrow('deadline');
  await output.write(chunk, new AbortController().signal);
  expect(printed === text).toBe(true);
});
