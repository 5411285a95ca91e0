import { choice, text, type OptionsOf } from 'tailrace/plugin';
import { awsOptions } from '../../shared/aws/options.ts';
import { layoutOptions } from '../../shared/object-layout.ts';

export const s3Options = {
  bucket: text()
    .regex(
      /^([\w.-]+|arn:\S+)$/,
      'must be a bucket name alone, without s3:// or a folder; put a folder in "prefix"',
    )
    .describe('The name of a bucket that exists.'),
  ...awsOptions,
  ...layoutOptions,
  sse: choice(['AES256', 'aws:kms', 'aws:kms:dsse'])
    .optional()
    .describe("By default the bucket's own encryption applies."),
  kms_key_id: text().optional().describe('A KMS key to encrypt with. It implies `sse: aws:kms`.'),
  storage_class: choice([
    'STANDARD',
    'STANDARD_IA',
    'ONEZONE_IA',
    'INTELLIGENT_TIERING',
    'GLACIER_IR',
    'GLACIER',
    'DEEP_ARCHIVE',
    'REDUCED_REDUNDANCY',
    'EXPRESS_ONEZONE',
  ])
    .optional()
    .describe('By default `STANDARD`. The infrequent-access classes bill at least 128 KB for each object.'),
};

export type S3Options = OptionsOf<typeof s3Options>;
