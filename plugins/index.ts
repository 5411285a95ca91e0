import { grepFilter } from './filters/grep.ts';
import { tailInput } from './inputs/tail/index.ts';
import { fileOutput } from './outputs/file.ts';
import { kinesisOutput } from './outputs/kinesis/index.ts';
import { s3Output } from './outputs/s3/index.ts';
import { stdoutOutput } from './outputs/stdout.ts';

export const builtInPlugins = {
  inputs: [tailInput],
  filters: [grepFilter],
  // For `--to`, the first that recognises the target wins; `file` takes whatever is not a URL.
  outputs: [s3Output, kinesisOutput, stdoutOutput, fileOutput],
};
