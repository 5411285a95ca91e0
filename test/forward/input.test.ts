import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { realDisk } from '../../src/storage/disk.ts';
import { Capture } from '../support/capture.ts';
import { Random } from '../support/random.ts';
import { connectSender, eventTime, pack, packEntries, SECONDS, startAggregator } from './peers.ts';

const noise = (seed: number, digits: number) => new Random(seed).hex(digits);

test('all four modes are stored, and acknowledged with their exact token', async () => {
  const { port, capture } = await startAggregator();
  const sender = await connectSender(port);
  const asText = packEntries(['packed as text']);
  sender.send(null);
  sender.send(['app', SECONDS, { log: 'message' }]);
  sender.send(['app', SECONDS, { log: 'message with options' }, { chunk: 'YQ==\n' }]);
  sender.send([
    'app',
    [
      [SECONDS, { log: 'forward 1' }],
      [SECONDS, { log: 'forward 2' }],
    ],
    { chunk: 'b' },
  ]);
  sender.send(['app', packEntries(['packed']), { chunk: 'c', compressed: 'text' }]);
  sender.socket.write(
    Buffer.concat([Buffer.of(0x92), pack('app'), Buffer.of(0xdb, 0, 0, 0, asText.length), asText]),
  );
  sender.send(['app', gzipSync(packEntries(['compressed'])), { chunk: 'd', compressed: 'gzip' }]);
  await expect.poll(sender.acks).toEqual(['YQ==\n', 'b', 'c', 'd']);
  await expect
    .poll(() => capture.logs('app'))
    .toEqual([
      'message',
      'message with options',
      'forward 1',
      'forward 2',
      'packed',
      'packed as text',
      'compressed',
    ]);
});

test("Fluent Bit's metadata form is read, and its group markers and other signals are not records", async () => {
  const { port, capture, counters } = await startAggregator();
  const sender = await connectSender(port);
  const entries = [
    [[eventTime(0xffffffff, 0), { schema: 'otlp' }], { resource: {} }],
    [[eventTime(SECONDS, 5), {}], { log: 'real' }],
    [[-2, {}], {}],
  ];
  sender.send(['app', Buffer.from('metrics'), { chunk: 'a', fluent_signal: 1 }]);
  sender.send(['app', entries, { chunk: 'b', fluent_signal: 0 }]);
  await expect
    .poll(() => capture.records())
    .toEqual([{ time: '2027-01-04T10:00:00.000000005Z', log: 'real' }]);
  await expect.poll(sender.acks).toEqual(['a', 'b']);
  expect(counters.total('bytes_skipped', { reason: 'not_logs' })).toBe(7);
});

test.each([
  [
    'json',
    [
      '{"time":"2027-01-04T10:00:00.123456789Z","max":9223372036854775807,"min":-9223372036854775808,"top":18446744073709551615}',
      '{"time":"2027-01-04T15:30:00.5+05:30","stream":"stderr","log":"own time","_p":"F"}',
      '{"time":"2027-01-04T10:00:00.250Z","record_time":"noon","stream":7,"log":{"a":[null,true,1.5]}}',
      '{"time":"2027-01-04T10:00:00.000Z","malformed":true,"message":"no map"}',
      '{"time":"2027-01-04T10:00:00.000Z"}',
    ],
  ],
  [
    'raw',
    [
      '{"max":9223372036854775807,"min":-9223372036854775808,"top":18446744073709551615}',
      'own time',
      '{"time":"noon","stream":7,"log":{"a":[null,true,1.5]}}',
      '{"message":"no map"}',
      '{}',
    ],
  ],
])('records of any shape keep every field and digit in %s', async (format, lines) => {
  const { port, capture } = await startAggregator({ output: { format } });
  (await connectSender(port)).send([
    'app',
    [
      [eventTime(SECONDS, 123_456_789), { max: 2n ** 63n - 1n, min: -(2n ** 63n), top: 2n ** 64n - 1n }],
      [SECONDS, { time: '2027-01-04T15:30:00.5+05:30', stream: 'stderr', _p: 'F', log: 'own time' }],
      [SECONDS + 0.25, { time: 'noon', stream: 7, log: { a: [null, true, 1.5] } }],
      [SECONDS, 'no map'],
      [SECONDS, {}],
    ],
  ]);
  await expect.poll(() => capture.bytes().toString()).toBe(`${lines.join('\n')}\n`);
  expect(capture.sortedObjects().map(({ hourStartMs }) => hourStartMs)).toEqual([SECONDS * 1000]);
});

test('gzip members in a row all decode, even one that holds the bytes of a gzip header', async () => {
  const { port, capture } = await startAggregator();
  const lookalike = pack([SECONDS, { log: 'two', blob: gzipSync('').subarray(0, 10) }]);
  const members = [
    gzipSync(packEntries(['one'])),
    gzipSync(lookalike, { level: 0 }),
    gzipSync(packEntries(['three'])),
  ];
  (await connectSender(port)).send(['app', Buffer.concat(members), { compressed: 'gzip' }]);
  await expect.poll(() => capture.logs()).toEqual(['one', 'two', 'three']);
});

const nested = Array.from({ length: 150 }).reduce((inner) => [inner], 1);

test.each([
  ['bytes of another protocol', Buffer.from('GET / HTTP/1.1\r\n\r\n'), 'malformed'],
  [
    'a broken entry after a good one',
    pack(['t', Buffer.concat([packEntries(['x']), pack('?')]), { chunk: 'bad' }]),
    'malformed',
  ],
  [
    'damaged gzip',
    pack(['t', gzipSync(packEntries(['x'])).subarray(0, 20), { chunk: 'bad', compressed: 'gzip' }]),
    'malformed',
  ],
  ['another compression', pack(['t', packEntries(['x']), { chunk: 'bad', compressed: 'zstd' }]), 'malformed'],
  ['deep nesting', pack(['t', pack([SECONDS, { nested }]), { chunk: 'bad' }]), 'malformed'],
  ['an endless tag', pack(['t'.repeat(9000), SECONDS, {}, { chunk: 'bad' }]), 'malformed'],
  ['a header that promises too many bytes', Buffer.of(0x92, 0xa1, 0x74, 0xc6, 0x7f, 0, 0, 0), 'too_large'],
  ['a header that promises too many items', Buffer.of(0x92, 0xa1, 0x74, 0xdd, 0x7f, 0, 0, 0), 'too_large'],
  [
    'gzip that inflates too far',
    pack(['t', gzipSync(packEntries(['x'.repeat(200_000)])), { chunk: 'bad', compressed: 'gzip' }]),
    'too_large',
  ],
  ['a tag too many', pack(['another', SECONDS, { log: 'x' }, { chunk: 'bad' }]), 'too_many_tags'],
])('%s costs only that connection, and is not acknowledged', async (_, bytes, reason) => {
  const { port, capture, rejections } = await startAggregator({
    input: { max_message_size: '64KiB', max_inflated_size: '100KB', max_tags: 1 },
  });
  const [good, bad] = [await connectSender(port), await connectSender(port)];
  bad.socket.write(Buffer.concat([pack(['t', SECONDS, { log: 'before' }, { chunk: 'fine' }]), bytes]));
  await bad.closed;
  good.send(['t', SECONDS, { log: 'after' }]);
  await expect.poll(() => capture.logs()).toEqual(['before', 'after']);
  expect([bad.acks(), rejections(reason)]).toEqual([['fine'], 1]);
});

test('connections past the limit are closed, and so are silent and stalled ones', async () => {
  const { port, rejections } = await startAggregator({ input: { max_connections: 2, idle_timeout: '2s' } });
  const [silent, stalled, surplus] = await Promise.all([
    connectSender(port),
    connectSender(port),
    connectSender(port),
  ]);
  stalled.socket.write(pack(['t', SECONDS, { log: 'x' }]).subarray(0, 5));
  await Promise.all([silent.closed, stalled.closed, surplus.closed]);
  expect([rejections('too_many_connections'), rejections('too_slow')]).toEqual([1, 1]);
});

test('a sender that hangs up at once loses no whole message', async () => {
  const { port, capture, rejections } = await startAggregator();
  const logs = Array.from({ length: 2000 }, (_, index) => noise(index, 300));
  const messages = logs.map((log) => pack(['t', SECONDS, { log }]));
  (await connectSender(port)).socket.end(Buffer.concat([...messages, messages[0]!.subarray(0, 9)]));
  await expect.poll(() => capture.logs()).toEqual(logs);
  expect(rejections('cut_short')).toBe(1);
});

test.each([1, 5])(
  '%i peers that stall with large messages do not keep memory from the others',
  async (count) => {
    const { port, capture, pipeline } = await startAggregator();
    const unfinished = pack(['slow', Buffer.alloc(50_000_000)]).subarray(0, 45_000_000 / count);
    for (let index = 0; index < count; index++) (await connectSender(port)).socket.write(unfinished);
    await expect.poll(() => pipeline.status().lagBytes).toBeGreaterThan(33_600_000);
    const logs = Array.from({ length: 1000 }, (_, index) => noise(index, 1000));
    (await connectSender(port)).send(['quick', packEntries(logs)]);
    await expect.poll(() => capture.logs('quick').length).toBe(1000);
  },
);

test('senders to a full tag hold little memory, and do not stop the others', async () => {
  const capture = Object.assign(new Capture(), { down: true });
  const { port, pipeline } = await startAggregator({
    capture,
    output: { buffer: { max_source_size: '16KiB' } },
  });
  (await connectSender(port)).send(['full', SECONDS, { log: noise(1, 100_000) }]);
  await expect.poll(() => pipeline.status().outputs[0]!.bufferBytes).toBeGreaterThan(16_384);
  const large = pack(['full', packEntries(['x'.repeat(1_000_000)])]);
  for (let index = 0; index < 40; index++) (await connectSender(port)).socket.write(large);
  const other = await connectSender(port);
  other.send(['other', packEntries(['y'.repeat(500_000)]), { chunk: 'a' }]);
  await expect.poll(other.acks).toEqual(['a']);
  expect(pipeline.status().lagBytes).toBeLessThan(10_000_000);
  capture.down = false;
  await expect.poll(() => capture.logs('full').length).toBe(41);
});

test('a sender that has used up the tags makes room for another', async () => {
  const { port } = await startAggregator({ input: { max_tags: 3 } });
  const [greedy, modest] = [await connectSender(port), await connectSender(port)];
  for (const tag of ['a', 'b', 'c']) greedy.send([tag, SECONDS, {}, { chunk: tag }]);
  await expect.poll(greedy.acks).toHaveLength(3);
  modest.send(['d', SECONDS, {}, { chunk: 'd' }]);
  await expect.poll(modest.acks).toEqual(['d']);
});

test('a long line ships in parts, and a time field that differs from the event time stays a field', async () => {
  const { port, capture } = await startAggregator();
  const log = '€'.repeat(500_000);
  (await connectSender(port)).send([
    't',
    eventTime(SECONDS, 7),
    { log, time: '2020-01-01T00:00:00Z', part: 'mine' },
  ]);
  await expect.poll(() => capture.records().length).toBe(2);
  const time = '2027-01-04T10:00:00.000000007Z';
  expect(capture.records().map(({ log: _, ...fields }) => fields)).toEqual([
    { time, part: 1, partial: true, record_time: '2020-01-01T00:00:00Z', record_part: 'mine' },
    { time, part: 2 },
  ]);
  expect(capture.logs().join('') === log).toBe(true);
});

test('in raw, a record with newlines is still one line', async () => {
  const { port, capture } = await startAggregator({ output: { format: 'raw' } });
  (await connectSender(port)).send(['t', packEntries(['ends\n', 'plain', 'two\nlines'])]);
  await expect.poll(() => capture.bytes().toString()).toBe('ends\nplain\ntwo\\nlines\n');
});

test('records whose hours alternate make one well-compressed object for each hour', async () => {
  const { port, capture, counters } = await startAggregator();
  const entries = Array.from({ length: 10_000 }, (_, index) => [SECONDS + (index % 2) * 3600, { log: 'x' }]);
  (await connectSender(port)).send(['t', entries]);
  await expect.poll(() => counters.total('records_delivered')).toBe(10_000);
  expect(capture.sortedObjects().map(({ records }) => records)).toEqual([5000, 5000]);
  expect(counters.total('bytes_delivered')).toBeLessThan(5000);
});

test('a memory buffer keeps its flush interval for senders that wait for nothing', async () => {
  const aggregator = await startAggregator({ output: { flush_interval: '1h', buffer: { type: 'memory' } } });
  const sender = await connectSender(aggregator.port);
  for (let count = 1; count <= 5; count++) {
    sender.send(['t', SECONDS, { log: 'x' }]);
    await expect.poll(() => aggregator.counters.total('records_read')).toBe(count);
  }
  await aggregator.stop();
  expect(aggregator.capture.sortedObjects().map(({ records }) => records)).toEqual([5]);
});

test('an acknowledgement follows the sync, and does not wait for the flush', async () => {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  let syncs = 0;
  const sync = (path: string) => (path.endsWith('.open') ? (syncs++, released) : realDisk.sync(path));
  const { port, capture } = await startAggregator({
    disk: { ...realDisk, sync },
    output: { flush_interval: '1h' },
  });
  const sender = await connectSender(port);
  const tokens = Array.from({ length: 50 }, (_, index) => `token ${index}`);
  sender.socket.write(Buffer.concat(tokens.map((chunk) => pack(['t', SECONDS, { log: chunk }, { chunk }]))));
  await expect.poll(() => syncs).toBe(1);
  expect(sender.acks()).toEqual([]);
  release();
  await expect.poll(sender.acks).toEqual(tokens);
  expect([syncs, capture.attempts]).toEqual([1, 0]);
});

test('with a memory buffer, an acknowledgement follows the delivery', async () => {
  const capture = Object.assign(new Capture(), { down: true });
  const { port } = await startAggregator({
    capture,
    output: { flush_interval: '1h', buffer: { type: 'memory' } },
  });
  const sender = await connectSender(port);
  sender.send(['t', SECONDS, { log: 'x' }, { chunk: 'a' }]);
  await expect.poll(() => capture.attempts).toBeGreaterThan(2);
  expect(sender.acks()).toEqual([]);
  capture.down = false;
  await expect.poll(sender.acks).toEqual(['a']);
  expect(capture.logs()).toEqual(['x']);
});

test('a full buffer stops the flooding sender alone, and nothing is acknowledged that is not stored', async () => {
  const capture = Object.assign(new Capture(), { down: true });
  const { port, pipeline, counters } = await startAggregator({
    capture,
    output: { buffer: { max_source_size: '256KiB' } },
  });
  const [flooder, quiet] = [await connectSender(port), await connectSender(port)];
  const logs = Array.from({ length: 40 }, (_, index) => noise(index, 100_000));
  logs.forEach((log, index) => flooder.send(['flood', SECONDS, { log }, { chunk: `${index}` }]));
  await expect.poll(() => pipeline.status().outputs[0]!.bufferBytes).toBeGreaterThanOrEqual(256 * 1024);
  quiet.send(['quiet', SECONDS, { log: 'x' }, { chunk: 'q' }]);
  await expect.poll(quiet.acks).toEqual(['q']);
  expect(counters.total('records_read')).toBeLessThan(15);
  expect(flooder.acks().length).toBeLessThan(counters.total('records_read'));
  capture.down = false;
  await expect.poll(() => capture.logs('flood').length).toBe(40);
  expect(capture.logs('flood')).toEqual(logs);
});

test('a resend from Tailrace is stored once, even across a restart, but equal messages from others are kept', async () => {
  const own = (log: string, records: number) => [
    't',
    packEntries([log]),
    { chunk: log, tailrace: { source: { kind: 'tag' }, id: 'c1', records } },
  ];
  const other = ['t', packEntries(['same']), { chunk: 'hash' }];
  const capture = Object.assign(new Capture(), { down: true });
  const first = await startAggregator({ capture });
  const sender = await connectSender(first.port);
  for (const message of [own('a', 1), own('a', 1), own('b', 2), other, other]) sender.send(message);
  await expect.poll(sender.acks).toEqual(['a', 'a', 'b', 'hash', 'hash']);
  await first.stop(0);

  capture.down = false;
  const second = await startAggregator({ capture, dataDirectory: first.dataDirectory });
  const again = await connectSender(second.port);
  for (const message of [own('a', 1), own('b', 2), own('c', 3)]) again.send(message);
  await expect.poll(again.acks).toEqual(['a', 'b', 'c']);
  await second.stop();
  expect(capture.logs()).toEqual(['a', 'b', 'same', 'same', 'c']);
});

test('without the handshake, a server with a shared key stores nothing', async () => {
  const { port, counters, rejections } = await startAggregator({ input: { shared_key: 'secret' } });
  const sender = await connectSender(port);
  sender.send(['t', SECONDS, { log: 'x' }, { chunk: 'a' }]);
  await sender.closed;
  expect(sender.replies).toMatchObject([
    ['HELO', {}],
    ['PONG', false, 'a shared key is required', expect.any(String), ''],
  ]);
  expect([counters.total('records_read'), rejections('unauthorised')]).toEqual([0, 1]);
});

test('a port alone listens on loopback', async () => {
  const { messages, port } = await startAggregator();
  expect(messages).toContain(`listening for forward on 127.0.0.1:${port}`);
});
