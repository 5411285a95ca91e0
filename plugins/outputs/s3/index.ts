import { defineOutput } from 'tailrace/plugin';
import { s3Options } from './options.ts';

export const s3Output = defineOutput({
  type: 's3',
  description: 'Uploads one gzip object for each source and flush to Amazon S3 or a compatible store.',
  options: s3Options,
  conflict: ({ sse, kms_key_id: kmsKeyId }) =>
    sse === 'AES256' && kmsKeyId
      ? 'kms_key_id does not go with "sse: AES256"; remove one of them'
      : undefined,
  fromTarget(target) {
    const [, bucket, prefix] = /^s3:\/\/([^/]*)\/?(.*?)\/*$/is.exec(target) ?? [];
    return bucket === undefined ? undefined : { bucket, prefix: prefix || undefined };
  },
  create: async (options, context) => new (await import('./s3-output.ts')).S3Output(options, context.log),
});
