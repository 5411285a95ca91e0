import { TEST_REGION } from '../../test/support/loopback.ts';
import { S3Stub } from '../../test/support/s3-stub.ts';
import { sourceIndexIn } from '../source-names.ts';
import type { Delivery, Destination, Encoding } from './destination.ts';
import { countGzippedLines, gunzipLines } from './gzip-lines.ts';

export async function startS3Destination(encoding: Encoding): Promise<Destination> {
  const stub = await S3Stub.start();
  const countedKeys = new Set<string>();
  let lineCount = 0;

  function receivedLineCount(): number {
    for (const [key, { body }] of stub.objects) {
      if (countedKeys.has(key)) continue;
      countedKeys.add(key);
      lineCount += countGzippedLines(body);
    }
    return lineCount;
  }

  return {
    address: { type: 's3', endpoint: stub.endpoint, region: TEST_REGION, bucket: 'logs' },
    receivedLineCount,
    costs: () => ({
      bytesPerLine: stub.attempts.reduce((bytes, { body }) => bytes + body.length, 0) / receivedLineCount(),
    }),
    *deliveries(): Iterable<Delivery> {
      for (const { key, body, arrivalTimeMs } of stub.objects.values()) {
        const records = gunzipLines(body);
        const lines =
          encoding === 'raw' ? records : records.map((record) => JSON.parse(record).log as string);
        yield { sourceIndex: sourceIndexIn(key), arrivalTimeMs, lines };
      }
    },
    stop: () => stub.stop(),
    restart: () => stub.restart(),
  };
}
