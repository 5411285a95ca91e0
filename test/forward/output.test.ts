import dns from 'node:dns/promises';
import { copyFileSync } from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { deliverySuite } from '../outputs/delivery-suite.ts';
import { Capture } from '../support/capture.ts';
import { createCertificates } from '../support/certificates.ts';
import { runCli } from '../support/cli.ts';
import { findFreePort } from '../support/loopback.ts';
import { createLineGenerator } from '../support/workload.ts';
import {
  createNode,
  eventTime,
  ForwardStub,
  pack,
  SECONDS,
  startAggregator,
  type ReceivedMessage,
} from './peers.ts';

deliverySuite('forward', async () => {
  const stub = await ForwardStub.start();
  return {
    output: { type: 'forward', servers: [stub.address] },
    received: () =>
      stub.records().map(({ log, kubernetes }) => ({
        log: log as string,
        pod: (kubernetes as { pod_name: string }).pod_name,
      })),
    setFailing: (failing) =>
      void (stub.onMessage = (message) => (failing ? void message.socket.destroy() : stub.accept(message))),
    setSilent: (silent) => void (stub.onMessage = (message) => (silent ? undefined : stub.accept(message))),
  };
});

const lineOf = createLineGenerator({ seed: 1 });
const numbered = (count: number) => Array.from({ length: count }, (_, index) => lineOf(index));

test('an entry has an EventTime with nanoseconds, the line, and its source; gzip and acks are on', async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  node.writer('web').writeBytes(Buffer.from('2027-01-04T15:30:01.123456789+05:30 stderr F hello\n'));
  await node.start({ servers: stub.address }, true).finished;
  const kubernetes = { namespace_name: 'shop', pod_name: 'web', pod_id: 'u1', container_name: 'app' };
  const [{ tag, entries, options }] = stub.stored as [ReceivedMessage];
  expect([tag, options]).toMatchObject([
    'kube.shop.web.app',
    { size: 1, compressed: 'gzip', chunk: expect.any(String) },
  ]);
  expect(entries).toEqual([
    [
      eventTime(SECONDS + 1, 123_456_789),
      { time: '2027-01-04T15:30:01.123456789+05:30', stream: 'stderr', log: 'hello', kubernetes },
    ],
  ]);
});

test('compression and acknowledgements can be turned off', async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  node.writer('web').writeLine('hello');
  expect(await node.start({ servers: stub.address, compression: 'none', ack: 'false' }, true).finished).toBe(
    true,
  );
  await expect.poll(() => stub.logs()).toEqual(['hello']);
  expect(Object.keys(stub.stored[0]!.options)).toEqual(['size', 'tailrace']);
});

test("a large chunk goes as messages within Fluent Bit's limit, all in flight on one connection", async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  const logs = Array.from({ length: 150 }, (_, index) => `${index} ${'x'.repeat(100_000)}`);
  for (const log of logs) node.writer('web').writeLine(log);
  stub.onMessage = (message) => {
    stub.stored.push(message);
    if (stub.logs().length === logs.length) for (const held of stub.stored.toReversed()) held.acknowledge();
  };
  expect(await node.start({ servers: stub.address, flush_interval: '1h' }, true).finished).toBe(true);
  expect(stub.logs()).toEqual(logs);
  expect(Math.max(...stub.stored.map(({ inflatedBytes }) => inflatedBytes))).toBeLessThan(6_144_000);
  expect([stub.stored.length > 2, stub.sockets.length]).toEqual([true, 1]);
});

test('a record over the message limit is set aside, where it can be read, and the rest ship', async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  for (const log of ['before', 'x'.repeat(5000), 'after']) node.writer('web').writeLine(log);
  const agent = node.start({ servers: stub.address, max_message_size: '2KiB' }, true);
  await agent.finished;
  expect([stub.logs(), agent.counters.total('records_dropped', { reason: 'refused' })]).toEqual([
    ['before', 'after'],
    1,
  ]);
  const { stdout } = await runCli(['buffer', 'cat', '--data-dir', `${node.root}/data`]);
  expect(JSON.parse(stdout)).toMatchObject([expect.stringMatching(/Z$/), { log: 'x'.repeat(5000) }]);
});

test("one chunk's acknowledgement, late, repeated or in pieces, never releases another", async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  const held: ReceivedMessage[] = [];
  stub.onMessage = (message) => void held.push(message);
  node.writer('a').writeLine('a');
  const agent = node.start({ servers: stub.address });
  const delivered = () => agent.counters.total('records_delivered');
  await expect.poll(() => held.length).toBe(1);
  held[0]!.acknowledge();
  for (const pod of ['b', 'c']) node.writer(pod).writeLine(pod);
  await expect.poll(() => held.length).toBe(3);
  held[0]!.acknowledge();
  const { socket, options } = held[2]!;
  for (const byte of pack({ ack: options.chunk }))
    await new Promise((resolve) => socket.setNoDelay().write(Buffer.of(byte), resolve));
  await expect.poll(delivered).toBe(2);
  expect(agent.pipeline.status().outputs[0]!.chunksInFlight).toBe(1);
  held[1]!.acknowledge();
  await expect.poll(delivered).toBe(3);
});

test('after a broken connection, only the messages without an acknowledgement are sent again', async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  const logs = numbered(300);
  for (const log of logs) node.writer('web').writeLine(log);
  stub.onMessage = (message) => {
    if (stub.stored.length < 2 || message.socket !== stub.sockets[0]) stub.accept(message);
    else message.socket.end();
  };
  await node.start({ servers: stub.address, max_message_size: '16KiB', flush_interval: '1h' }, true).finished;
  expect([stub.logs(), stub.sockets.length]).toEqual([logs, 2]);
});

test('chunks spread over the servers, and pass over one that is down or silent', async () => {
  const [first, second, silent] = [
    await ForwardStub.start(),
    await ForwardStub.start(),
    await ForwardStub.start(),
  ];
  silent.onMessage = () => {};
  const node = createNode();
  const logs = numbered(40);
  logs.forEach((log, index) => node.writer(`pod-${index}`).writeLine(log));
  const servers = [first.address, `127.0.0.1:${await findFreePort()}`, silent.address, second.address];
  expect(await node.start({ servers, timeout: '1s' }, true).finished).toBe(true);
  expect(new Set([...first.logs(), ...second.logs()])).toEqual(new Set(logs));
  expect(Math.min(first.stored.length, second.stored.length)).toBeGreaterThan(5);
});

test('replicas that join a name get their share, and one that leaves loses nothing', async () => {
  const first = await ForwardStub.start('127.0.0.1');
  const replicas = [
    first,
    await ForwardStub.start('127.0.0.2', first.port),
    await ForwardStub.start('127.0.0.3', first.port),
  ];
  let addresses = ['127.0.0.1'];
  const lookup = vi
    .spyOn(dns, 'lookup')
    .mockImplementation((async () => addresses.map((address) => ({ address, family: 4 }))) as never);
  onTestFinished(() => lookup.mockRestore());
  const node = createNode();
  const agent = node.start({ servers: `aggregator.test:${first.port}`, connection_lifetime: '100ms' });
  const written: string[] = [];
  const writeUntil = (condition: () => boolean) =>
    expect
      .poll(
        () => (node.writer('web').writeLine(written[written.push(lineOf(written.length)) - 1]!), condition()),
      )
      .toBe(true);
  await writeUntil(() => first.sockets.length > 1);
  addresses = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
  await writeUntil(() => replicas.every(({ stored }) => stored.length > 0));
  addresses = addresses.slice(1);
  first.stop();
  const before = replicas.map(({ stored }) => stored.length);
  await writeUntil(() => [1, 2].every((index) => replicas[index]!.stored.length > before[index]!));
  await expect.poll(() => agent.counters.total('records_delivered')).toBe(written.length);
  expect(new Set(replicas.flatMap((replica) => replica.logs()))).toEqual(new Set(written));
});

type Certificates = ReturnType<typeof createCertificates>;
const KEY = { shared_key: 'key-secret' };
const USERS = { ...KEY, users: [{ username: 'node', password: 'password-secret' }] };
const serverTls = (files: Certificates, more = {}) => ({
  tls: { cert_file: files.serverCert, key_file: files.serverKey, ...more },
});

test.each<[string, (files: Certificates) => [object, object], string?]>([
  ['a shared key', () => [KEY, KEY]],
  ['a user', () => [USERS, { ...KEY, username: 'node', password: 'password-secret' }]],
  ['TLS', (files) => [serverTls(files), { tls: { ca_file: files.ca } }]],
  ['TLS without verification', (files) => [serverTls(files), { tls: { verify: 'false' } }]],
  [
    'mutual TLS and a key',
    (files) => [
      { ...KEY, ...serverTls(files, { ca_file: files.ca }) },
      { ...KEY, tls: { ca_file: files.ca, cert_file: files.clientCert, key_file: files.clientKey } },
    ],
  ],
  ['a wrong key', () => [KEY, { shared_key: 'wrong-secret' }], 'the shared key is wrong'],
  ['a missing key, without acks', () => [KEY, { ack: 'false' }], 'it requires a shared key'],
  ['no TLS to a TLS port', (files) => [serverTls(files), {}], 'if it uses TLS, set tls'],
  ['a missing key', () => [KEY, {}], 'it requires a shared key; set shared_key'],
  [
    'a wrong password',
    () => [USERS, { ...KEY, username: 'node', password: 'wrong-secret' }],
    'the user name or password is wrong',
  ],
  ['a missing user', () => [USERS, KEY], 'the user name or password is wrong'],
  ['an unknown authority', (files) => [serverTls(files), { tls: 'true' }], 'certificate'],
  [
    "another server's name",
    (files) => [serverTls(files), { tls: { ca_file: files.ca, server_name: 'other.test' } }],
    'does not match',
  ],
  [
    'a missing client certificate',
    (files) => [serverTls(files, { ca_file: files.ca }), { tls: { ca_file: files.ca } }],
    '127.0.0.1',
  ],
  ['TLS to a plain port', (files) => [{}, { tls: { ca_file: files.ca } }], '127.0.0.1'],
])('security: %s', async (_, settings, failure) => {
  const [input, output] = settings(createCertificates());
  const aggregator = await startAggregator({ input });
  const node = createNode();
  node.writer('web').writeLine('hello');
  const agent = node.start({ servers: `127.0.0.1:${aggregator.port}`, ...output });
  if (failure)
    await expect
      .poll(() => agent.messages.find((message) => message.includes('delivery failed')))
      .toContain(failure);
  else await expect.poll(() => aggregator.capture.logs()).toEqual(['hello']);
  expect(aggregator.counters.total('records_read')).toBe(failure ? 0 : 1);
  expect([...agent.messages, ...aggregator.messages].join()).not.toContain('-secret');
});

test('a server that cannot prove the shared key is sent nothing', async () => {
  const [stub, node] = [await ForwardStub.start(), createNode()];
  node.writer('web').writeLine('hello');
  const agent = node.start({ servers: stub.address, ...KEY });
  const greeted = new Set<unknown>();
  const pose = () => {
    for (const socket of stub.sockets.filter((other) => !greeted.has(other))) {
      greeted.add(socket);
      socket.write(
        Buffer.concat([pack(['HELO', { nonce: 'n', auth: '' }]), pack(['PONG', true, '', 'host', 'guess'])]),
      );
    }
    return agent.messages.join();
  };
  await expect.poll(pose).toContain('it does not know the shared key');
  expect(stub.stored.map(({ tag }) => tag).filter((tag) => tag !== 'PING')).toEqual([]);
});

test("a source that is full at the aggregator does not stop its node's other sources", async () => {
  const capture = new Capture();
  let stuck = true;
  capture.beforeStore = ({ source }) => {
    if (stuck && source.tag.includes('noisy')) throw new Error('not now');
  };
  const aggregator = await startAggregator({ capture, output: { buffer: { max_source_size: '32KiB' } } });
  const node = createNode();
  const logs = numbered(5000);
  for (const log of logs) node.writer('noisy').writeLine(log);
  node.start({ servers: `127.0.0.1:${aggregator.port}`, max_message_size: '64KiB' });
  await expect.poll(() => aggregator.rejections('buffer_full')).toBeGreaterThan(0);
  node.writer('quiet').writeLine('hello');
  await expect.poll(() => capture.logs('kube.shop.quiet.app')).toEqual(['hello']);
  expect(aggregator.messages.join()).not.toContain('closed the connection');
  stuck = false;
  await expect.poll(() => capture.logs('kube.shop.noisy.app').length).toBe(logs.length);
  expect(capture.logs('kube.shop.noisy.app')).toEqual(logs);
});

test('what an aggregator can never take is set aside with its reason', async () => {
  const aggregator = await startAggregator({ input: { max_inflated_size: '2KiB' } });
  const node = createNode();
  for (const log of ['before', 'x'.repeat(3900), 'after']) node.writer('web').writeLine(log);
  const agent = node.start({ servers: `127.0.0.1:${aggregator.port}`, max_message_size: '4KiB' }, true);
  expect(await agent.finished).toBe(true);
  expect(agent.messages.join()).toMatch(/set aside 1 records .*see max_inflated_size/);
  await expect.poll(() => aggregator.capture.logs()).toEqual(['before', 'after']);
});

test('a renewed certificate is served without a restart', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const [old, renewed, node] = [createCertificates(), createCertificates(), createNode()];
  const aggregator = await startAggregator({ input: serverTls(old) });
  for (const file of ['serverCert', 'serverKey'] as const) copyFileSync(renewed[file], old[file]);
  vi.advanceTimersByTime(60_000);
  node.writer('web').writeLine('hello');
  node.start({ servers: `127.0.0.1:${aggregator.port}`, tls: { ca_file: renewed.ca } });
  await expect.poll(() => aggregator.capture.logs()).toEqual(['hello']);
});
