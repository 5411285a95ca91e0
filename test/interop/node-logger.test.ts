import { EventTime, FluentClient, type EventModes, type FluentClientOptions } from '@fluent-org/logger';
import { describe, onTestFinished, test } from 'vitest';
import { LOOPBACK_HOST } from '../support/loopback.ts';
import { SHARED_KEY, USER, type Link } from './link.ts';
import { inWholeSeconds, sampleEvents, splitTime } from './records.ts';
import { startTailraceReceiver } from './tailrace.ts';

const MODES: EventModes[] = ['Message', 'Forward', 'PackedForward', 'CompressedPackedForward'];
// Far beyond any wait on a busy machine.
const ACK = { ackTimeout: 60_000 };

/** With acks, `emit` only resolves once Tailrace has answered. */
async function expectReceived(options: FluentClientOptions, link: Link = {}) {
  const receiver = await startTailraceReceiver(link);
  const socket = { host: LOOPBACK_HOST, port: receiver.port, disableReconnect: true };
  const client = new FluentClient(null, { socket, milliseconds: true, ...options });
  onTestFinished(() => client.shutdown());
  await client.connect();

  const hasIntegerTimes = options.milliseconds === false;
  const events = hasIntegerTimes ? inWholeSeconds(sampleEvents()) : sampleEvents();
  await Promise.all(
    events.map(({ tag, time, record }) => {
      const { seconds, nanoseconds } = splitTime(time);
      return client.emit(
        tag,
        record,
        hasIntegerTimes ? new Date(seconds * 1000) : new EventTime(seconds, nanoseconds),
      );
    }),
  );
  await receiver.expectExactly(events);
}

describe.each(MODES)('@fluent-org/logger in %s mode', (eventMode) => {
  test('without acks', () => expectReceived({ eventMode }));

  test('with acks', () => expectReceived({ eventMode, ack: ACK }));

  test('with integer times', () => expectReceived({ eventMode, milliseconds: false }));
});

describe('@fluent-org/logger', () => {
  const security = { clientHostname: 'node-logger.test', sharedKey: SHARED_KEY };

  test('with a shared key', () => expectReceived({ security, ack: ACK }, { sharedKey: SHARED_KEY }));

  test('with a user and password', () =>
    expectReceived({ security: { ...security, ...USER }, ack: ACK }, { sharedKey: SHARED_KEY, user: USER }));
});
