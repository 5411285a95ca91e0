import { defineOutput } from 'tailrace/plugin';
import { s3Options } from './options.ts';

export const s3Output = defineOutput({
  type: 's3',
  description: 'Uploads one gzip object for each source and flush to Amazon S3 or a compatible store.',
  options: s3Options,
  fromTarget(target) {
    const [, bucket, prefix] = /^s3:\/\/([^/]*)\/?(.*)$/is.exec(target) ?? [];
    return bucket === undefined ? undefined : { bucket, prefix: prefix || undefined };
  },
  create: async (options, context) => new (await import('./s3-output.ts')).S3Output(options, context.log),
});
