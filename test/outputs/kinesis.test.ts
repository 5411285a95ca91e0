import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { PROJECT_ROOT, runCli } from '../support/cli.ts';
import { startAgent } from '../support/in-process-agent.ts';
import { startKinesisStub, THROTTLED } from '../support/kinesis-stub.ts';
import { FRAMINGS, linesOf, startKinesalite, type KinesisRecord } from '../support/kinesis.ts';
import { Random } from '../support/random.ts';
import { scratch } from '../support/scratch.ts';

const MIB = 1024 * 1024;

function numbered(count: number, suffix = () => '') {
  return Array.from({ length: count }, (_, index) => `line ${index}${suffix()}\n`);
}

/** Lines that compression cannot shrink by much. */
function noisy(count: number, digits: number) {
  const random = new Random(1);
  return numbered(count, () => ` 日本語 ${random.hex(digits)}`);
}

function sortedLines(records: KinesisRecord[], framing: (typeof FRAMINGS)[number] = 'line') {
  return records.flatMap((record) => linesOf(record, framing)).sort();
}

function sizeOf({ key, data }: KinesisRecord) {
  return Buffer.byteLength(key) + data.length;
}

/** Ships files as raw lines, one to a record unless the output says otherwise, until all is delivered. */
function ship(endpoint: string, files: Record<string, string[]>, output = {}) {
  const root = scratch();
  for (const [name, lines] of Object.entries(files)) writeFileSync(join(root, `${name}.log`), lines.join(''));
  const retry = { min_backoff: '10ms', max_backoff: '30ms' };
  return startAgent({
    once: true,
    config: {
      data_dir: join(root, 'data'),
      inputs: [{ type: 'tail', paths: [join(root, '*.log')], max_line_size: '4MiB' }],
      outputs: [
        { type: 'kinesis', stream: 'logs', endpoint, format: 'raw', framing: 'line', retry, ...output },
      ],
    },
  });
}

describe.each(FRAMINGS)('%s framing', (framing) => {
  test('records are cut between lines to fit the limit, counting bytes and the key', async () => {
    const stub = await startKinesisStub();
    const lines = noisy(2000, 40);
    await ship(stub.endpoint, { ['é'.repeat(120)]: lines }, { framing, max_record_size: '2KiB' }).finished;
    expect(Math.max(...stub.stored.map(sizeOf))).toBeLessThanOrEqual(2048);
    expect(sortedLines(stub.stored, framing)).toEqual(lines.toSorted());
  });

  test('a line that fits exactly ships, and with one byte less it alone is set aside', async () => {
    const stub = await startKinesisStub();
    const files = { app: ['before\n', ...noisy(1, 600_000), 'after\n'] };
    await ship(stub.endpoint, files, { framing }).finished;
    const limit = Math.max(...stub.stored.splice(0).map(sizeOf));
    await ship(stub.endpoint, files, { framing, max_record_size: limit }).finished;
    expect(sortedLines(stub.stored.splice(0), framing)).toHaveLength(3);
    const agent = ship(stub.endpoint, files, { framing, max_record_size: limit - 1 });
    await agent.finished;
    expect(sortedLines(stub.stored, framing)).toEqual(['after\n', 'before\n']);
    expect(agent.counters.total('records_delivered')).toBe(2);
    expect(agent.counters.total('records_dropped')).toBe(1);
  });

  test('one busy source spreads over all shards, and goes around a throttled one', async () => {
    const stub = await startKinesisStub({ shards: 8 });
    stub.recordFault = ({ shard }) => (shard === 0 ? THROTTLED : undefined);
    const lines = noisy(3000, 450);
    const agent = ship(stub.endpoint, { busy: lines }, { framing, max_record_size: '1KiB' });
    await agent.finished;
    expect(sortedLines(stub.stored, framing)).toEqual(lines.toSorted());
    for (let shard = 1; shard < 8; shard++) {
      // A fair share is a seventh; this is six standard deviations below it.
      const share = stub.stored.filter((record) => record.shard === shard).length / stub.stored.length;
      expect(share).toBeGreaterThan(1 / 14);
    }
    expect(agent.messages).toContainEqual(expect.stringContaining('Add shards'));
  });

  test('a chunk that fails halfway is retried without repeating what was stored', async () => {
    const stub = await startKinesisStub();
    stub.requestFault = () =>
      stub.requests.length === 2 ? { code: 'InternalFailure', status: 500 } : undefined;
    const lines = noisy(3000, 450);
    const agent = ship(stub.endpoint, { app: lines }, { framing, max_record_size: '1KiB' });
    await agent.finished;
    expect(agent.counters.total('retries')).toBeGreaterThan(0);
    expect(sortedLines(stub.stored, framing)).toEqual(lines.toSorted());
  });
});

test.each(['gzip', 'kpl'] as const)(
  'a source on one shard keeps its order through refusals, as %s',
  async (framing) => {
    const stub = await startKinesisStub();
    stub.recordFault = () => (stub.requests.length % 3 === 1 ? THROTTLED : undefined);
    const lines = noisy(60, 100);
    await ship(stub.endpoint, { app: lines }, { framing, partition: 'source', max_record_size: '2KiB' })
      .finished;
    expect(new Set(stub.stored.map(({ key }) => key)).size).toBe(1);
    expect(stub.stored.flatMap((record) => linesOf(record, framing))).toEqual(lines);
  },
);

test('sources that are tied to a throttled shard do not hold back the others', async () => {
  const stub = await startKinesisStub();
  stub.recordFault = ({ data }) => (data.includes('stuck') ? THROTTLED : undefined);
  const files = Object.fromEntries(
    Array.from({ length: 16 }, (_, index) => [`app${index}`, [index % 8 === 0 ? 'stuck\n' : 'free\n']]),
  );
  const agent = ship(stub.endpoint, files, { partition: 'source' });
  await expect.poll(() => agent.counters.total('records_delivered')).toBe(14);
  stub.recordFault = () => undefined;
  expect([await agent.finished, stub.stored.length]).toEqual([true, 16]);
});

test('when 7 of 100 records are refused, only those are sent again', async () => {
  const stub = await startKinesisStub();
  stub.recordFault = (_, index) =>
    stub.requests.length === 1 && index % 15 === 0 ? 'InternalFailure' : undefined;
  const lines = numbered(100);
  await ship(stub.endpoint, { app: lines }).finished;
  expect(stub.requests.map(({ records }) => sortedLines(records))).toEqual([
    lines.toSorted(),
    lines.filter((_, index) => index % 15 === 0).sort(),
  ]);
});

test('requests stay within 500 records and 3 MB, on connections that are reused', async () => {
  const stub = await startKinesisStub();
  await ship(stub.endpoint, { short: numbered(15_000), long: numbered(40, () => '語'.repeat(60_000)) })
    .finished;
  expect(stub.stored).toHaveLength(15_040);
  expect(Math.max(...stub.requests.map(({ records }) => records.length))).toBe(500);
  const sizes = stub.requests.map(({ records }) => records.reduce((sum, record) => sum + sizeOf(record), 0));
  expect(Math.max(...sizes)).toBeLessThanOrEqual(3_000_000);
  expect(stub.connections).toBeLessThan(stub.requests.length / 2);
});

test('a request carries the batches of several sources', async () => {
  const stub = await startKinesisStub();
  const files = Object.fromEntries(Array.from({ length: 40 }, (_, index) => [`app${index}`, numbered(3)]));
  await ship(stub.endpoint, files, { framing: 'gzip' }).finished;
  expect(stub.stored).toHaveLength(40);
  expect(stub.requests.length).toBeLessThan(40);
});

test("a line beyond the stream's own limit is set aside, and the rest of its request ships", async () => {
  const { endpoint, readShards } = await startKinesalite();
  const agent = ship(endpoint, { app: ['a\n', `${'x'.repeat(MIB)}\n`, 'b\n'] }, { max_record_size: '2MiB' });
  await agent.finished;
  expect(sortedLines((await readShards()).flat())).toEqual(['a\n', 'b\n']);
  expect(agent.counters.total('records_dropped')).toBe(1);
  expect(agent.messages).toContainEqual(expect.stringContaining('compare max_record_size'));
});

test.each([
  [4 * MIB, 0],
  [MIB, 1],
])('a stream that takes %i bytes and names no culprit costs %i of a 3 MiB line', async (limit, dropped) => {
  const stub = await startKinesisStub();
  stub.requestFault = ({ records }) =>
    records.some((record) => sizeOf(record) > limit) ? { code: 'InvalidArgumentException' } : undefined;
  const agent = ship(
    stub.endpoint,
    { app: ['a\n', `${'x'.repeat(3 * MIB)}\n`] },
    { max_record_size: '10MiB' },
  );
  await agent.finished;
  expect([stub.stored.length, agent.counters.total('records_dropped')]).toEqual([2 - dropped, dropped]);
});

test('delivery resumes when an expired token is replaced in the credentials file', async () => {
  const stub = await startKinesisStub();
  stub.requestFault = ({ headers }) =>
    headers['x-amz-security-token'] === 'renewed'
      ? undefined
      : { code: 'ExpiredTokenException', message: 'stale' };
  const file = join(scratch(), 'credentials');
  const provide = (token: string) =>
    writeFileSync(
      file,
      `[default]\naws_access_key_id=id\naws_secret_access_key=s\naws_session_token=${token}\n`,
    );
  provide('stale');
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv('AWS_ACCESS_KEY_ID', undefined);
  vi.stubEnv('AWS_SHARED_CREDENTIALS_FILE', file);
  const agent = ship(stub.endpoint, { app: numbered(3) });
  await expect.poll(() => agent.messages.join()).toContain('Renew the credentials');
  provide('renewed');
  expect([await agent.finished, stub.stored.length]).toEqual([true, 3]);
  expect(agent.messages.join()).not.toContain('stale');
});

test.each([
  [
    { code: 'ResourceNotFoundException' },
    'stream logs does not exist in us-east-1, or is not active yet. Create it',
  ],
  [
    { code: 'AccessDeniedException' },
    'Allow the agent kinesis:PutRecords on arn:aws:kinesis:us-east-1:*:stream/logs',
  ],
  [{ code: 'KMSAccessDeniedException' }, 'kms:GenerateDataKey'],
  [{ code: 'UnrecognizedClientException' }, 'Check the access key and secret'],
  [{ code: 'ValidationException' }, 'ValidationException: injected'],
  [{ body: '<html>Welcome</html>' }, 'Check that the endpoint is Kinesis'],
  [{ body: '{"Records":[{}]}' }, 'Check that the endpoint is Kinesis'],
])('the answer %j is explained once, and the data waits', async (fault, explanation) => {
  const stub = await startKinesisStub();
  stub.requestFault = () => (stub.requests.length <= 3 ? fault : undefined);
  const agent = ship(stub.endpoint, { app: numbered(1) });
  expect([await agent.finished, stub.stored.length]).toEqual([true, 1]);
  expect(agent.messages.filter((message) => message.includes(explanation))).toHaveLength(1);
});

test('an ARN names the stream and sets the region, and another region beside it is refused', async () => {
  const stub = await startKinesisStub();
  const stream = 'arn:aws:kinesis:eu-north-1:123456789012:stream/audit';
  await ship(stub.endpoint, { app: numbered(1) }, { stream }).finished;
  expect(stub.requests[0]!.stream).toEqual({ StreamName: 'audit', StreamARN: stream });
  expect(stub.requests[0]!.headers.authorization).toContain('/eu-north-1/kinesis/');
  expect(() => ship(stub.endpoint, {}, { stream, region: 'us-east-1' })).toThrow('is in eu-north-1');
});

test("the manual's consumer prints what --to kinesis:// shipped", async () => {
  const { endpoint, readShards } = await startKinesalite();
  const root = scratch();
  writeFileSync(join(root, 'app.log'), 'first\nsecond 🚚\n');
  const args = ['run', 'app.log', '--to', 'kinesis://logs', '--once'];
  const { status } = await runCli(args, { cwd: root, env: { AWS_ENDPOINT_URL: endpoint, HOME: root } });
  expect(status).toBe(0);

  const consumer = /```js\n(.*?)\n```/s.exec(
    readFileSync(join(PROJECT_ROOT, 'docs/kinesis.md'), 'utf8'),
  )![1]!;
  expect(consumer.split('\n')).toHaveLength(10);
  const Records = (await readShards())
    .flat()
    .map(({ data }) => ({ kinesis: { data: data.toString('base64') } }));
  const input = `${consumer}\nawait handler(${JSON.stringify({ Records })});`;
  const printed = execFileSync(process.execPath, ['--input-type=module'], { input, encoding: 'utf8' });
  expect(printed).toMatch(/^\S+Z \S+ first\n\S+Z \S+ second 🚚\n$/);
});
