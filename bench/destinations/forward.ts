import { createServer, type Socket } from 'node:net';
import { gunzipSync } from 'node:zlib';
import { decodeMulti, decodeMultiStream, encode } from '@msgpack/msgpack';
import { LOOPBACK_HOST } from '../../test/support/loopback.ts';
import { sourceIndexIn } from '../source-names.ts';
import type { Delivery, Destination } from './destination.ts';
import { startRestartable } from './restartable-server.ts';

type Message = [
  tag: string,
  entries: Uint8Array,
  options?: { size?: number; chunk?: string; compressed?: string },
];
type Entry = [time: unknown, record: { log: string }];

/** Acknowledges each message at once, and leaves it compressed until the run is over. */
export async function startForwardDestination(): Promise<Destination> {
  const arrivals: { message: Message; arrivalTimeMs: number }[] = [];
  let lineCount = 0;
  let byteCount = 0;

  async function serve(socket: Socket): Promise<void> {
    for await (const message of decodeMultiStream(socket) as AsyncIterable<Message>) {
      const [, entries, options] = message;
      arrivals.push({ message, arrivalTimeMs: Date.now() });
      lineCount += options?.size ?? linesOf(message).length;
      byteCount += entries.length;
      socket.write(encode({ ack: options?.chunk }));
    }
  }

  // Agents are killed, so a broken connection is no fault. Missing lines are found by the ledger.
  const server = createServer(
    { noDelay: true },
    (socket) => void serve(socket).catch(() => socket.destroy()),
  );
  const { port, stop, restart } = await startRestartable(server);
  return {
    address: { type: 'forward', host: LOOPBACK_HOST, port },
    receivedLineCount: () => lineCount,
    costs: () => ({ bytesPerLine: byteCount / lineCount }),
    *deliveries(): Iterable<Delivery> {
      for (const { message, arrivalTimeMs } of arrivals) {
        yield { sourceIndex: sourceIndexIn(message[0]), arrivalTimeMs, lines: linesOf(message) };
      }
    },
    stop,
    restart,
  };
}

function linesOf([tag, entries, options]: Message): string[] {
  if (options?.compressed !== 'gzip' || options.chunk === undefined) {
    throw new Error(`A message for ${tag} is not gzip or asks for no acknowledgement`);
  }
  return Array.from(decodeMulti(gunzipSync(entries)) as Iterable<Entry>, ([, record]) => record.log);
}
