import { connect } from 'node:net';
import { decodeMultiStream, encode, ExtData } from '@msgpack/msgpack';
import { LOOPBACK_HOST } from '../support/loopback.ts';
import { splitTime, type LogEvent } from './records.ts';

const EVENTS_PER_MESSAGE = 50;

/** Turns a message's events into its entries. */
export type EntryForm = (events: LogEvent[]) => unknown[];

const plainEntries: EntryForm = (events) => events.map(({ time, record }) => [eventTime(time), record]);

export function eventTime(time: bigint) {
  const { seconds, nanoseconds } = splitTime(time);
  const bytes = Buffer.alloc(8);
  bytes.writeUInt32BE(seconds, 0);
  bytes.writeUInt32BE(nanoseconds, 4);
  return new ExtData(0, bytes);
}

/** Hands one tag's events to a forward input, which unlike a parser takes times and integers exactly. */
export async function feed(port: number, events: LogEvent[], form = plainEntries) {
  const socket = connect(port, LOOPBACK_HOST);
  const acks = decodeMultiStream(socket);
  for (let start = 0; start < events.length; start += EVENTS_PER_MESSAGE) {
    const batch = events.slice(start, start + EVENTS_PER_MESSAGE);
    const entries = Buffer.concat(form(batch).map((entry) => encode(entry, { useBigInt64: true })));
    socket.write(encode([batch[0]!.tag, entries, { chunk: `feed-${start}` }]));
    await acks.next();
  }
  socket.destroy();
}
