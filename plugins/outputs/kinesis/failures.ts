import type { PutRecordsResultEntry } from '@aws-sdk/client-kinesis';
import { RetryableError, type EntryFailure, type PackedEntry } from 'tailrace/plugin';
import { describeAwsError, explainAwsError } from '../../shared/aws/errors.ts';
import { parseStream, type KinesisOptions } from './options.ts';

/** What every stream takes, whether or not its limit was raised. */
const STANDARD_RECORD_BYTES = 1024 * 1024;
const INVALID_INPUT = ['ValidationException', 'InvalidArgumentException'];
export const THROTTLED = 'ProvisionedThroughputExceededException';

function remedyFor(code: string, { partition }: KinesisOptions): string | undefined {
  if (code === THROTTLED) {
    return partition === 'source' ? 'Add shards, or use partition: spread' : 'Add shards if this lasts';
  }
  return code.startsWith('KMS')
    ? "Check that the stream's KMS key is enabled, and allow the agent kms:GenerateDataKey on it"
    : undefined;
}

export function entryFailure(
  result: PutRecordsResultEntry,
  options: KinesisOptions,
): EntryFailure | undefined {
  const { ErrorCode: code, ErrorMessage: message = 'no reason was given' } = result;
  if (!code) return undefined;
  const remedy = remedyFor(code, options);
  const cause = `${code}: ${message.replace(/\.$/, '')}`;
  return { reason: remedy ? `${cause}. ${remedy}` : cause, permanent: INVALID_INPUT.includes(code) };
}

/** Kinesis rejects a whole request for one invalid record. This blames that record, so that the rest ship. */
export function blameEntries(error: Error, entries: readonly PackedEntry[]): EntryFailure[] | undefined {
  if (!INVALID_INPUT.includes(error.name)) return undefined;
  const named = [...error.message.matchAll(/'records\.(\d+)\.member\.data'/g)].map(
    ([, at]) => Number(at) - 1,
  );
  const blamed = entries.map(({ bytes }, index) =>
    named.length > 0 ? named.includes(index) : bytes > STANDARD_RECORD_BYTES,
  );
  if (!blamed.includes(true)) return undefined;
  // The service's own text is left out, since it may quote the record.
  return entries.map(({ bytes }, index) => ({
    permanent: blamed[index]!,
    reason: blamed[index]
      ? `Kinesis rejected a record of ${bytes} bytes (${error.name}); compare max_record_size with the stream's limit`
      : `Kinesis rejected another record of the request (${error.name})`,
  }));
}

export function requestFailure(error: Error, options: KinesisOptions, region: string | undefined): Error {
  const { name, arn } = parseStream(options.stream);
  if (error.name === 'ResourceNotFoundException') {
    return new RetryableError(
      `stream ${name} does not exist in ${region}, or is not active yet`,
      'Create it, or correct its name or the region',
    );
  }
  const remedy = remedyFor(error.name, options);
  if (remedy) return new RetryableError(describeAwsError(error), remedy);
  const resource = arn ?? `arn:aws:kinesis:${region}:*:stream/${name}`;
  return explainAwsError(error, `kinesis:PutRecords on ${resource}`, options.role_arn);
}
