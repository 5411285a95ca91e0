import { choice, size, text, type OptionsOf } from 'tailrace/plugin';
import { awsOptions } from '../../shared/aws/options.ts';

const STREAM = /^(?:arn:aws[\w-]*:kinesis:([a-z0-9-]+):\d{12}:stream\/)?([\w.-]{1,128})$/;

export const kinesisOptions = {
  stream: text()
    .regex(STREAM, 'must be a stream name, or an ARN like arn:aws:kinesis:us-east-1:123456789012:stream/logs')
    .describe('The name or ARN of a stream that exists. An ARN also sets the region.'),
  ...awsOptions,
  framing: choice(['gzip', 'line', 'kpl'])
    .prefault('gzip')
    .describe(
      "What a Kinesis record holds: a gzip batch of one source's lines, one line, or a KPL aggregate.",
    ),
  format: choice(['json', 'raw'])
    .prefault('json')
    .describe("`json` adds time, stream and source to each line; `raw` is the application's bytes."),
  partition: choice(['spread', 'source'])
    .prefault('spread')
    .describe('`spread` uses all shards for every source; `source` keeps each source on one shard.'),
  max_record_size: size('1KiB', '10MiB')
    .prefault('1MiB')
    .describe(
      "The stream's record limit, which counts the partition key. A line that cannot fit is set aside.",
    ),
};

export type KinesisOptions = OptionsOf<typeof kinesisOptions>;

export interface StreamAddress {
  readonly name: string;
  readonly arn: string | undefined;
  readonly region: string | undefined;
}

export function parseStream(stream: string): StreamAddress {
  const [, region, name = stream] = STREAM.exec(stream) ?? [];
  return { name, arn: region === undefined ? undefined : stream, region };
}
