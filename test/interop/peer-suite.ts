import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createCertificates } from '../support/certificates.ts';
import { feed, type EntryForm } from './feed.ts';
import { SHARED_KEY, USER, type Link } from './link.ts';
import {
  byTime,
  inWholeSeconds,
  joinTime,
  parseExactJson,
  sampleEvents,
  sampleLines,
  WIDE_INTEGERS,
  type LogEvent,
} from './records.ts';
import { startTailraceReceiver, startTailraceRelay, startTailraceSender } from './tailrace.ts';

export interface RunningPeer {
  /** Of its forward input. */
  port: number;
  waitForLog(pattern: RegExp): Promise<void>;
}

export interface Peer {
  /** Sends whatever its own input is fed to the port. */
  startSender(port: number, link: Link, settings?: Record<string, string>): Promise<RunningPeer>;
  /** Writes what it receives to a file, as lines of `<tag>: [<seconds>.<nanoseconds>, <JSON>]`. */
  startReceiver(link: Link): Promise<RunningPeer & { path: string }>;
  /** What it logs as a sender. */
  logs: { acknowledged: RegExp; refused: RegExp };
}

const tls = (isMutual: boolean) => ({ ...createCertificates(), isMutual });

const LINKS: [string, () => Link][] = [
  ['default settings', () => ({})],
  ['neither gzip nor acks', () => ({ gzip: false, ack: false })],
  ['gzip', () => ({ gzip: true, ack: false })],
  ['acks', () => ({ gzip: false, ack: true })],
  ['a shared key', () => ({ sharedKey: SHARED_KEY })],
  ['a user and password', () => ({ sharedKey: SHARED_KEY, user: USER })],
  ['TLS', () => ({ tls: tls(false) })],
  ['mutual TLS', () => ({ tls: tls(true) })],
  ['all of them', () => ({ gzip: true, ack: true, sharedKey: SHARED_KEY, user: USER, tls: tls(true) })],
];

const GUARDED: Link = { ack: true, sharedKey: SHARED_KEY, user: USER };
const WRONG_CREDENTIALS: [string, Link][] = [
  ['shared key', { ...GUARDED, sharedKey: 'another-key' }],
  ['password', { ...GUARDED, user: { ...USER, password: 'another-password' } }],
];

function linesIn(path: string) {
  return existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
}

async function expectInFile(path: string, expected: LogEvent[]) {
  await expect.poll(() => linesIn(path).length, { interval: 100 }).toBeGreaterThanOrEqual(expected.length);
  const events = linesIn(path).map((line) => {
    const [, tag, seconds, fraction, json] = /^(\S+): \[(\d+)\.(\d+), (.*)\]$/s.exec(line)!;
    return { tag: tag!, time: joinTime(seconds!, fraction), record: parseExactJson(json!) };
  });
  expect(byTime(events)).toEqual(expected);
}

/** Sends from the peer to Tailrace, and compares what Tailrace stores. */
export async function expectReceivedFrom(
  peer: Peer,
  { link = {}, settings, form, events = sampleEvents(), expected = events }: Exchange,
) {
  const receiver = await startTailraceReceiver(link);
  const sender = await peer.startSender(receiver.port, link, settings);
  await feed(sender.port, events, form);
  if (link.ack) await sender.waitForLog(peer.logs.acknowledged);
  await receiver.expectExactly(expected);
}

interface Exchange {
  link?: Link;
  /** In the peer's own terms. */
  settings?: Record<string, string>;
  /** How the peer is given the events. */
  form?: EntryForm;
  events?: LogEvent[];
  expected?: LogEvent[];
}

/** Sends from Tailrace to the peer, and compares what the peer decodes. */
async function expectDeliveredTo(peer: Peer, link: Link, lines = sampleLines()) {
  const receiver = await peer.startReceiver(link);
  const sender = startTailraceSender(receiver.port, link, lines);
  expect(await sender.finished, sender.messages.join('\n')).toBe(true);
  await expectInFile(receiver.path, sender.events);
}

/** What every complete implementation of the protocol must be able to exchange with Tailrace. */
export function peerSuite(peer: Peer) {
  describe('sending to Tailrace', () => {
    test.each(LINKS)('with %s', (_, link) => expectReceivedFrom(peer, { link: link() }));

    test('with integer times', () =>
      expectReceivedFrom(peer, {
        settings: { time_as_integer: 'true' },
        expected: inWholeSeconds(sampleEvents()),
      }));

    test('keeps 64-bit integers and nanoseconds', () =>
      expectReceivedFrom(peer, { events: [WIDE_INTEGERS] }));

    test('with a backlog of many chunks', () =>
      expectReceivedFrom(peer, { link: { gzip: true, ack: true }, events: sampleEvents(30_000) }));

    test.each(WRONG_CREDENTIALS)('is refused with the wrong %s', async (_, link) => {
      const receiver = await startTailraceReceiver(GUARDED);
      const sender = await peer.startSender(receiver.port, link);
      await feed(sender.port, sampleEvents());
      await sender.waitForLog(peer.logs.refused);
      await receiver.expectExactly([]);
    });
  });

  describe('receiving from Tailrace', () => {
    test.each(LINKS)('with %s', (_, link) => expectDeliveredTo(peer, link()));

    // About 16 MB, where Fluent Bit takes 6,144,000 bytes at once, before or after inflating.
    test.each([true, false])("a backlog beyond Fluent Bit's receive limit, gzip %s", (gzip) =>
      expectDeliveredTo(peer, { gzip }, sampleLines(8000, 2000)),
    );

    test('gets structured records, 64-bit integers and nanoseconds that Tailrace relays', async () => {
      const receiver = await peer.startReceiver({});
      const relay = await startTailraceRelay(receiver.port);
      const events = byTime([WIDE_INTEGERS, ...sampleEvents()]);
      await feed(relay.port, events);
      await expectInFile(receiver.path, events);
    });

    test.each(WRONG_CREDENTIALS)('refuses the wrong %s, and Tailrace keeps the lines', async (_, link) => {
      const receiver = await peer.startReceiver(GUARDED);
      const sender = startTailraceSender(receiver.port, link, sampleLines());
      await expect.poll(() => sender.messages.join('\n')).toMatch(/key|password/i);
      expect(await sender.stop(0)).toBe(false);
      expect(linesIn(receiver.path)).toEqual([]);
    });
  });
}
