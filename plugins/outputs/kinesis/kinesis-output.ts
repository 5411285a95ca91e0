import type { KinesisClient } from '@aws-sdk/client-kinesis';
import {
  expectManyObjects,
  jsonWithIdentityEncoding,
  rawEncoding,
  RequestPacker,
  type Chunk,
  type Encoding,
  type EntryFailure,
  type Log,
  type Output,
  type PackerLimits,
  type Refusal,
} from 'tailrace/plugin';
import { AwsConnection } from '../../shared/aws/client-config.ts';
import { RenewableClient } from '../../shared/aws/renewable-client.ts';
import { blameEntries, entryFailure, requestFailure, THROTTLED } from './failures.ts';
import { BATCH_BYTES, FRAMINGS, type Framing, type KinesisEntry } from './framing.ts';
import { parseStream, type KinesisOptions, type StreamAddress } from './options.ts';
import { partitionKeys } from './partition-keys.ts';
import { createKinesisClient, putRecords } from './put-records.ts';
import { RequestBodies } from './request-body.ts';

const REQUEST_RECORDS = 500;
/** Kinesis takes 10 MiB, but larger requests would only cost memory. In base64 this stays below 4 MiB. */
const REQUEST_BYTES = 3_000_000;
const REQUESTS_IN_FLIGHT = 8;
/** How much of a chunk may be inflated and still await acceptance. */
const OPEN_BATCH_BYTES = 4 * 1024 * 1024;

function packerLimits(options: KinesisOptions, { batches }: Framing): PackerLimits {
  const batchBytes = Math.min(BATCH_BYTES, options.max_record_size);
  const spread = batches ? Math.floor(OPEN_BATCH_BYTES / batchBytes) : REQUEST_RECORDS * REQUESTS_IN_FLIGHT;
  // Batches that go one at a time stay in order and still fill a shard; single lines would not fill it.
  const onOneShard = batches ? 1 : REQUEST_RECORDS;
  return {
    requestEntries: REQUEST_RECORDS,
    requestBytes: Math.max(REQUEST_BYTES, options.max_record_size),
    entryBytes: options.max_record_size,
    requestsInFlight: REQUESTS_IN_FLIGHT,
    openEntriesPerChunk: options.partition === 'spread' ? spread : onOneShard,
    lingerMs: 25,
    resendBackoffMs: 100,
  };
}

export class KinesisOutput implements Output {
  readonly ordered: boolean;
  readonly encoding: Encoding;

  private readonly options: KinesisOptions;
  private readonly log: Log;
  private readonly stream: StreamAddress;
  private readonly framing: Framing;
  private readonly bodies: RequestBodies;
  private readonly connection: AwsConnection;
  private readonly client: RenewableClient<KinesisClient>;
  private readonly packer: RequestPacker<KinesisEntry>;

  constructor(options: KinesisOptions, log: Log) {
    this.options = options;
    this.log = log;
    this.ordered = options.partition === 'source';
    this.encoding = options.format === 'raw' ? rawEncoding : jsonWithIdentityEncoding;
    this.stream = parseStream(options.stream);
    this.framing = FRAMINGS[options.framing];
    if (!this.framing.batches) expectManyObjects();
    this.bodies = new RequestBodies(this.stream, this.framing);
    this.connection = new AwsConnection({ ...options, region: options.region ?? this.stream.region });
    this.client = new RenewableClient(async () => createKinesisClient(await this.connection.clientConfig()));
    this.packer = new RequestPacker(packerLimits(options, this.framing), (entries, signal) =>
      this.send(entries, signal),
    );
  }

  write(chunk: Chunk, signal: AbortSignal): Promise<Refusal | void> {
    const keys = partitionKeys(chunk.source, this.options.partition);
    return this.packer.write(
      chunk.id,
      this.framing.entries(chunk, keys, this.options.max_record_size),
      signal,
    );
  }

  close(): void {
    this.connection.close();
  }

  private async send(
    entries: readonly KinesisEntry[],
    signal: AbortSignal,
  ): Promise<(EntryFailure | undefined)[]> {
    const body = this.bodies.build(entries);
    try {
      const results = await this.client.use(signal, (client) =>
        putRecords(client, this.stream, { body, records: entries.length }, signal),
      );
      this.bodies.reuse(body);
      const failures = results.map((result) => entryFailure(result, this.options));
      // Resends that succeed never reach the engine, yet they are the first sign of too few shards.
      const throttled = failures[results.findIndex(({ ErrorCode }) => ErrorCode === THROTTLED)];
      if (throttled) this.log.warn(`throttled records are sent again: ${throttled.reason}`, THROTTLED);
      return failures;
    } catch (error) {
      const failures = blameEntries(error as Error, entries);
      if (failures) return failures;
      throw requestFailure(error as Error, this.options, this.connection.region);
    }
  }
}
