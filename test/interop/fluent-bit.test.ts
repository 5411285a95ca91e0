import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { findFreePort, LOOPBACK_HOST } from '../support/loopback.ts';
import { scratch } from '../support/scratch.ts';
import { eventTime, type EntryForm } from './feed.ts';
import { startPeerProcess } from './peer-process.ts';
import { expectReceivedFrom, peerSuite, type Peer } from './peer-suite.ts';
import { joinTime, sampleEvents } from './records.ts';

const BINARY = process.env.FLUENT_BIT;
const HOSTNAME = 'fluent-bit.test';

/** A forward input and one output. Settings that are undefined are left out. */
async function start(input: object, output: object) {
  const directory = scratch();
  const port = await findFreePort();
  const config = {
    service: { flush: 0.2, log_level: 'debug' },
    pipeline: {
      inputs: [{ name: 'forward', listen: LOOPBACK_HOST, port, ...input }],
      outputs: [{ match: '*', ...output }],
    },
  };
  writeFileSync(join(directory, 'config.yaml'), JSON.stringify(config));
  return { port, ...(await startPeerProcess(BINARY!, ['-c', 'config.yaml'], directory, /listening on/)) };
}

const fluentBit: Peer = {
  startSender: (port, { gzip, ack, sharedKey, user, tls }, settings) =>
    start(
      {},
      {
        name: 'forward',
        host: LOOPBACK_HOST,
        port,
        compress: gzip ? 'gzip' : undefined,
        require_ack_response: ack,
        ...(sharedKey && { shared_key: sharedKey, self_hostname: HOSTNAME }),
        ...user,
        ...(tls && {
          tls: 'on',
          'tls.ca_file': tls.ca,
          'tls.verify_hostname': 'on',
          'tls.vhost': 'localhost',
        }),
        ...(tls?.isMutual && { 'tls.crt_file': tls.clientCert, 'tls.key_file': tls.clientKey }),
        ...settings,
      },
    ),
  async startReceiver({ sharedKey, user, tls }) {
    const directory = scratch();
    const input = {
      ...(sharedKey && { shared_key: sharedKey, self_hostname: HOSTNAME }),
      'security.users': user && `${user.username} ${user.password}`,
      ...(tls && { tls: 'on', 'tls.crt_file': tls.serverCert, 'tls.key_file': tls.serverKey }),
      ...(tls?.isMutual && { 'tls.ca_file': tls.ca, 'tls.verify_client_cert': 'on' }),
    };
    const running = await start(input, { name: 'file', path: directory, file: 'received' });
    return { ...running, path: join(directory, 'received') };
  },
  logs: { acknowledged: /received ACK/, refused: /failed authorization/i },
};

const withMetadata: EntryForm = (events) =>
  events.map(({ time, record }) => [[eventTime(time), { zone: 'a' }], record]);

/** As its OpenTelemetry input makes them: between entries whose seconds are -1 and -2. */
const inGroup: EntryForm = (events) => [
  [[eventTime(joinTime(2 ** 32 - 1)), { schema: 'otlp' }], { resource: { attributes: {} } }],
  ...withMetadata(events),
  [[eventTime(joinTime(2 ** 32 - 2)), {}], {}],
];

describe.skipIf(!BINARY)('Fluent Bit', () => {
  peerSuite(fluentBit);

  describe('sending entries that have metadata', () => {
    test.each([true, false])('in its metadata form, gzip %s', (gzip) =>
      expectReceivedFrom(fluentBit, { link: { gzip }, form: withMetadata }),
    );

    test('in the plain form', () =>
      expectReceivedFrom(fluentBit, {
        settings: { retain_metadata_in_forward_mode: 'false' },
        form: withMetadata,
      }));

    test('between group markers', () => expectReceivedFrom(fluentBit, { form: inGroup }));
  });

  // A tag that is taken from each record makes it send one message for each.
  test('sending in Message mode', () => {
    const events = sampleEvents().map((event) => ({
      ...event,
      record: { ...event.record, route: event.tag },
    }));
    return expectReceivedFrom(fluentBit, { settings: { tag: '$route' }, events });
  });
});
