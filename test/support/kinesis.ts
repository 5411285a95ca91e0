import { createServer, type Server } from 'node:http';
import { createRequire } from 'node:module';
import { gunzipSync } from 'node:zlib';
import {
  CreateStreamCommand,
  DescribeStreamCommand,
  GetRecordsCommand,
  GetShardIteratorCommand,
  KinesisClient,
} from '@aws-sdk/client-kinesis';
import { NodeHttpHandler } from '@smithy/node-http-handler';
import { expect, onTestFinished } from 'vitest';
import { listenOnLoopback, TEST_CREDENTIALS, TEST_REGION } from './loopback.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

interface UserRecord {
  partitionKey: string;
  data: string;
}

// One has no types, and the other's need the typings of AWS Lambda.
const require = createRequire(import.meta.url);
const kinesalite: (options: object) => Server = require('kinesalite');
const awsAggregation: {
  deaggregateSync(
    record: UserRecord,
    verify: boolean,
    done: (error?: Error, records?: UserRecord[]) => void,
  ): void;
} = require('aws-kinesis-agg');

export const FRAMINGS = ['gzip', 'line', 'kpl'] as const;

export interface KinesisRecord {
  key: string;
  data: Buffer;
}

/** By AWS's own library, with the checksum verified. */
export function deaggregate({ key, data }: KinesisRecord): KinesisRecord[] {
  expect(data.toString('hex', 0, 4)).toBe('f3899ac2');
  let inner: UserRecord[] = [];
  awsAggregation.deaggregateSync(
    { partitionKey: key, data: data.toString('base64') },
    true,
    (error, records) => {
      if (error) throw error;
      inner = records!;
    },
  );
  return inner.map((record) => ({ key: record.partitionKey, data: Buffer.from(record.data, 'base64') }));
}

/** The lines of a record, each with its newline. */
export function linesOf(record: KinesisRecord, framing: (typeof FRAMINGS)[number]): string[] {
  if (framing === 'line') return [record.data.toString()];
  if (framing === 'gzip')
    return gunzipSync(record.data)
      .toString()
      .split(/(?<=\n)/);
  const inner = deaggregate(record);
  // The KCL drops an aggregate whose inner keys belong to another shard.
  expect(new Set(inner.map(({ key }) => key))).toEqual(new Set([record.key]));
  return inner.map(({ data }) => data.toString());
}

/** Kinesalite with a stream named `logs`, behind a front that can fail or fall silent. */
export async function startKinesalite({ shards = 4 } = {}) {
  const service = kinesalite({ createStreamMs: 0 });
  const front = { state: 'working' as 'working' | 'failing' | 'silent' };
  const server = createServer((request, response) => {
    if (front.state === 'working') service.emit('request', request, response);
    else if (front.state === 'silent') request.resume();
    else request.resume().on('end', () => response.writeHead(500).end('{"__type":"InternalFailure"}'));
  });
  const endpoint = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  const client = new KinesisClient({
    endpoint,
    region: TEST_REGION,
    credentials: { ...TEST_CREDENTIALS },
    requestHandler: new NodeHttpHandler(),
  });
  onTestFinished(() => {
    client.destroy();
    server.close().closeAllConnections();
  });
  const StreamName = 'logs';
  const describe = async () =>
    (await client.send(new DescribeStreamCommand({ StreamName }))).StreamDescription!;
  await client.send(new CreateStreamCommand({ StreamName, ShardCount: shards }));
  await expect.poll(async () => (await describe()).StreamStatus).toBe('ACTIVE');

  async function readShard(ShardId: string | undefined) {
    const records: KinesisRecord[] = [];
    const start = new GetShardIteratorCommand({ StreamName, ShardId, ShardIteratorType: 'TRIM_HORIZON' });
    let { ShardIterator } = await client.send(start);
    for (;;) {
      const { Records = [], NextShardIterator } = await client.send(new GetRecordsCommand({ ShardIterator }));
      if (Records.length === 0) return records;
      records.push(
        ...Records.map(({ PartitionKey, Data }) => ({ key: PartitionKey!, data: Buffer.from(Data!) })),
      );
      ShardIterator = NextShardIterator;
    }
  }

  const readShards = async () =>
    Promise.all((await describe()).Shards!.map(({ ShardId }) => readShard(ShardId)));
  return { endpoint, front, readShards };
}
