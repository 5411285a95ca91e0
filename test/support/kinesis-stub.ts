import { createHash } from 'node:crypto';
import { createServer, type IncomingHttpHeaders } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { listenOnLoopback } from './loopback.ts';

export const THROTTLED = 'ProvisionedThroughputExceededException';

export interface StubRecord {
  key: string;
  data: Buffer;
  shard: number;
}

export interface StubRequest {
  headers: IncomingHttpHeaders;
  stream: { StreamName?: string; StreamARN?: string };
  records: StubRecord[];
}

/** An error for the whole request, or a body to answer with instead. */
export type RequestFault = { code: string; message?: string; status?: number } | { body: string };

/** Takes PutRecords calls, and refuses the requests or the records that a test tells it to. */
export async function startKinesisStub({ shards = 8 } = {}) {
  const stub = {
    endpoint: '',
    connections: 0,
    requests: [] as StubRequest[],
    stored: [] as StubRecord[],
    requestFault: (_request: StubRequest): RequestFault | undefined => undefined,
    /** Returns an error code to refuse the record with. */
    recordFault: (_record: StubRecord, _index: number): string | undefined => undefined,
  };

  function answer(headers: IncomingHttpHeaders, body: string) {
    const { Records, ...stream } = JSON.parse(body) as { Records: { PartitionKey: string; Data: string }[] };
    const records = Records.map(({ PartitionKey: key, Data }) => ({
      key,
      data: Buffer.from(Data, 'base64'),
      shard: Math.floor((createHash('md5').update(key).digest().readUInt32BE() / 2 ** 32) * shards),
    }));
    const request = { headers, stream, records };
    stub.requests.push(request);
    const fault = stub.requestFault(request);
    if (fault && 'body' in fault) return { status: 200, body: fault.body };
    if (fault) {
      const { code, message = 'injected', status = 400 } = fault;
      return { status, body: JSON.stringify({ __type: code, message }) };
    }
    const results = records.map((record, index) => {
      const code = stub.recordFault(record, index);
      if (code) return { ErrorCode: code, ErrorMessage: `injected for shard ${record.shard}.` };
      return { ShardId: `shardId-${record.shard}`, SequenceNumber: String(stub.stored.push(record)) };
    });
    const FailedRecordCount = results.filter(({ ErrorCode }) => ErrorCode).length;
    return { status: 200, body: JSON.stringify({ FailedRecordCount, Records: results }) };
  }

  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    text(request).then(
      (body) => {
        const reply = answer(request.headers, body);

        response.writeHead(reply.status, { 'content-type': 'application/x-amz-json-1.1' }).end(reply.body);
      },
      () => response.destroy(),
    );
  });
  server.on('connection', () => stub.connections++);
  onTestFinished(() => server.close().closeAllConnections());
  stub.endpoint = `http://127.0.0.1:${await listenOnLoopback(server)}`;
  return stub;
}
