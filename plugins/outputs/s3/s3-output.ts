import { PutObjectCommand, S3Client, type S3ServiceException } from '@aws-sdk/client-s3';
import {
  RefusedError,
  RetryableError,
  type Chunk,
  type Encoding,
  type Log,
  type Output,
} from 'tailrace/plugin';
import { AwsConnection } from '../../shared/aws/client-config.ts';
import { describeAwsError, explainAwsError } from '../../shared/aws/errors.ts';
import { RenewableClient } from '../../shared/aws/renewable-client.ts';
import { objectLayout, type ObjectLayout } from '../../shared/object-layout.ts';
import type { S3Options } from './options.ts';

/** Faults of one object, which no operator can mend. Other 4xx answers concern the configuration. */
const PERMANENT_ERRORS = [
  'EntityTooLarge',
  'KeyTooLong',
  'KeyTooLongError',
  'InvalidObjectName',
  'XMinioInvalidObjectName',
];

export class S3Output implements Output {
  readonly ordered = false;
  readonly encoding: Encoding;

  private readonly options: S3Options;
  private readonly log: Log;
  private readonly layout: ObjectLayout;
  private readonly connection: AwsConnection;
  private readonly client = new RenewableClient(() => this.createClient());

  constructor(options: S3Options, log: Log) {
    this.options = options;
    this.log = log;
    this.layout = objectLayout(options);
    this.encoding = this.layout.encoding;
    this.connection = new AwsConnection(options);
  }

  async write(chunk: Chunk, signal: AbortSignal): Promise<void> {
    const { bucket, sse, kms_key_id: kmsKeyId, storage_class: storageClass } = this.options;
    const command = new PutObjectCommand({
      Bucket: bucket,
      Key: this.layout.keyOf(chunk),
      Body: chunk.gzip,
      // With Content-Encoding instead, HTTP clients would silently inflate the object.
      ContentType: 'application/gzip',
      ServerSideEncryption: sse ?? (kmsKeyId ? 'aws:kms' : undefined),
      SSEKMSKeyId: kmsKeyId,
      StorageClass: storageClass,
    });
    try {
      await this.client.use(signal, (client) => client.send(command, { abortSignal: signal }));
    } catch (error) {
      throw this.explain(error as S3ServiceException);
    }
  }

  close(): void {
    this.connection.close();
  }

  private async createClient(): Promise<S3Client> {
    const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 } = process.env;
    return new S3Client({
      ...(await this.connection.clientConfig()),
      forcePathStyle: !!(this.options.endpoint ?? (AWS_ENDPOINT_URL_S3 || AWS_ENDPOINT_URL)),
      // That header costs every large object a new connection and a round trip.
      expectContinueHeader: false,
    });
  }

  private explain(error: S3ServiceException): Error {
    const { bucket, role_arn: roleArn } = this.options;
    const cause = describeAwsError(error);
    if (PERMANENT_ERRORS.includes(error.name)) return new RefusedError(cause);
    const actualRegion = error.$response?.headers['x-amz-bucket-region'];
    if (actualRegion && actualRegion !== this.connection.region && /^[a-z0-9-]+$/.test(actualRegion)) {
      this.log.warn(
        `bucket ${bucket} is in ${actualRegion}, not ${this.connection.region}; using that region`,
      );
      this.connection.region = actualRegion;
      this.client.renew();
      return new RetryableError(cause);
    }
    if (error.name === 'NoSuchBucket') {
      return new RetryableError(`bucket ${bucket} does not exist`, 'Create it, or correct its name');
    }
    if (error.name === 'InvalidBucketName') {
      return new RetryableError(
        `${bucket} is not a valid bucket name`,
        'Correct it: a name has 3 to 63 lower-case letters, digits, dots and dashes',
      );
    }
    return explainAwsError(error, `s3:PutObject on arn:aws:s3:::${bucket}/*`, roleArn);
  }
}
