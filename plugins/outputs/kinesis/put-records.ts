// The SDK finds the endpoint, signs and reads errors. Bodies bypass it, as it walks a schema for each record.
import type { IncomingMessage } from 'node:http';
import { KinesisClient, PutRecordsCommand, type PutRecordsResultEntry } from '@aws-sdk/client-kinesis';
import { NodeHttpHandler } from '@smithy/node-http-handler';
import type { ClientConfig } from '../../shared/aws/client-config.ts';
import type { StreamAddress } from './options.ts';

/** Rides along in the command's input, where the SDK ignores it. */
interface Exchange {
  readonly requestBody: Buffer;
  answer?: string;
}

function exchangeOf(input: object): Exchange {
  return (input as { exchange: Exchange }).exchange;
}

export function createKinesisClient(config: ClientConfig): KinesisClient {
  // The default handler speaks HTTP/2, and opens a connection for each request.
  const client = new KinesisClient({ ...config, requestHandler: new NodeHttpHandler(config.requestHandler) });
  client.middlewareStack.add(
    (next) => (args) => {
      (args.request as { body: unknown }).body = exchangeOf(args.input).requestBody;
      return next(args);
    },
    // Before the length is taken and the request is signed.
    { step: 'build', priority: 'high' },
  );
  client.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const response = result.response as { statusCode: number; body: IncomingMessage | Uint8Array };
      if (response.statusCode === 200) {
        const parts: Buffer[] = [];
        for await (const part of response.body as IncomingMessage) parts.push(part);
        exchangeOf(args.input).answer = Buffer.concat(parts).toString();
        response.body = new Uint8Array();
      }
      return result;
    },
    // Before the SDK reads the response.
    { step: 'deserialize', priority: 'low' },
  );
  return client;
}

function readResults(answer = ''): unknown {
  try {
    return JSON.parse(answer).Records;
  } catch {
    return undefined;
  }
}

/** Resolves to one result for each record, by position. */
export async function putRecords(
  client: KinesisClient,
  { name, arn }: StreamAddress,
  { body, records }: { body: Buffer; records: number },
  abortSignal: AbortSignal,
): Promise<PutRecordsResultEntry[]> {
  const exchange: Exchange = { requestBody: body };
  const input = { StreamName: name, StreamARN: arn, Records: [], exchange };
  await client.send(new PutRecordsCommand(input), { abortSignal });
  const results = readResults(exchange.answer);
  // Any web server can answer 200; only a sequence number shows that a record is stored.
  if (
    !Array.isArray(results) ||
    results.length !== records ||
    !results.every((result?: PutRecordsResultEntry) => result?.SequenceNumber ?? result?.ErrorCode)
  ) {
    throw new Error('the answer does not account for each record. Check that the endpoint is Kinesis');
  }
  return results;
}
