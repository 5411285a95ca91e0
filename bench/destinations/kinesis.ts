import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { LOOPBACK_HOST, TEST_REGION } from '../../test/support/loopback.ts';
import type { Figures } from '../metrics.ts';
import { ScratchDirectory } from '../scratch-directory.ts';
import { sourceIndexIn } from '../source-names.ts';
import type { Delivery, Destination, KinesisAddress } from './destination.ts';
import { countGzippedLines, gunzipLines } from './gzip-lines.ts';
import { startRestartable } from './restartable-server.ts';

interface Entry {
  Data: string;
  PartitionKey: string;
}

const SIZING_LINES_PER_SECOND = 30_000;
const SHARD_BYTES_PER_SECOND = 1_000_000;
const SHARD_RECORDS_PER_SECOND = 1000;
const ACCEPTED = { SequenceNumber: '1'.repeat(56), ShardId: 'shardId-000000000000' };

/** Accepts every PutRecords call. It speaks TLS, because Fluent Bit will not send without. */
export async function startKinesisDestination(framing: KinesisAddress['framing']): Promise<Destination> {
  const calls: { body: Buffer; arrivalTimeMs: number }[] = [];
  const totals = { lines: 0, records: 0, bytes: 0 };

  function accept(body: Buffer): string {
    calls.push({ body, arrivalTimeMs: Date.now() });
    const entries = entriesOf(body);
    for (const { Data, PartitionKey } of entries) {
      totals.lines += framing === 'gzip' ? countGzippedLines(Buffer.from(Data, 'base64')) : 1;
      totals.records++;
      // What counts against a shard: the key, and the data without its base64.
      totals.bytes += Buffer.byteLength(Data, 'base64') + Buffer.byteLength(PartitionKey);
    }
    return JSON.stringify({ FailedRecordCount: 0, Records: entries.map(() => ACCEPTED) });
  }

  const { certFile, keyFile } = loopbackCertificate();
  const options = { cert: readFileSync(certFile), key: readFileSync(keyFile), keepAliveTimeout: 60_000 };
  const server = createServer(options, (request, response) => {
    const parts: Buffer[] = [];
    request.on('data', (part: Buffer) => parts.push(part));
    request.on('end', () => {
      response.setHeader('content-type', 'application/x-amz-json-1.1').end(accept(Buffer.concat(parts)));
    });
  });
  const { port, stop, restart } = await startRestartable(server);

  return {
    address: {
      type: 'kinesis',
      host: LOOPBACK_HOST,
      port,
      caFile: certFile,
      region: TEST_REGION,
      stream: 'logs',
      framing,
    },
    receivedLineCount: () => totals.lines,
    costs: () => costsOf(totals.bytes / totals.lines, totals.records / totals.lines),
    *deliveries(): Iterable<Delivery> {
      for (const { body, arrivalTimeMs } of calls) {
        for (const entry of entriesOf(body)) {
          const data = Buffer.from(entry.Data, 'base64');
          for (const line of framing === 'gzip' ? gunzipLines(data) : [data.toString()]) {
            // A consumer must be able to tell the source from what is around the application's text.
            const { log, ...envelope } = JSON.parse(line) as { log: string };
            yield { sourceIndex: sourceIndexIn(JSON.stringify(envelope)), arrivalTimeMs, lines: [log] };
          }
        }
      }
    },
    stop,
    restart,
  };
}

let certificate: { certFile: string; keyFile: string } | undefined;

/** Self-signed, and shared by every run of this process. */
function loopbackCertificate(): { certFile: string; keyFile: string } {
  if (certificate !== undefined) return certificate;
  const { path } = new ScratchDirectory('tailrace-bench-tls-');
  const [certFile, keyFile] = [join(path, 'server.crt'), join(path, 'server.key')];
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes', '-keyout', keyFile];
  const names = ['-subj', `/CN=${LOOPBACK_HOST}`, '-addext', `subjectAltName=IP:${LOOPBACK_HOST}`];
  execFileSync('openssl', ['req', '-x509', ...key, ...names, '-out', certFile], { stdio: 'pipe' });
  return (certificate = { certFile, keyFile });
}

function entriesOf(body: Buffer): Entry[] {
  return (JSON.parse(body.toString()) as { Records: Entry[] }).Records;
}

/** The shard count assumes an even spread and no headroom. */
function costsOf(bytesPerLine: number, recordsPerLine: number): Figures {
  const shardSecondsPerLine = Math.max(
    bytesPerLine / SHARD_BYTES_PER_SECOND,
    recordsPerLine / SHARD_RECORDS_PER_SECOND,
  );
  return {
    bytesPerLine,
    recordsPerThousandLines: 1000 * recordsPerLine,
    shards: Math.ceil(SIZING_LINES_PER_SECOND * shardSecondsPerLine),
  };
}
