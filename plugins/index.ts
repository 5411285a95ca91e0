import { grepFilter } from './filters/grep.ts';
import { forwardInput } from './inputs/forward/index.ts';
import { tailInput } from './inputs/tail/index.ts';
import { fileOutput } from './outputs/file.ts';
import { forwardOutput } from './outputs/forward/index.ts';
import { kinesisOutput } from './outputs/kinesis/index.ts';
import { s3Output } from './outputs/s3/index.ts';
import { stdoutOutput } from './outputs/stdout.ts';

export const builtInPlugins = {
  inputs: [tailInput, forwardInput],
  filters: [grepFilter],
  // For `--to`, the first that recognises the target wins; `file` takes whatever is not a URL.
  outputs: [s3Output, kinesisOutput, forwardOutput, stdoutOutput, fileOutput],
};
