import { defineFilter, RecordFlag, section, type RecordBatch } from 'tailrace/plugin';
import { safePattern } from '../shared/safe-pattern.ts';

const STREAM_NAMES = ['', 'stdout', 'stderr'];

const fieldPatterns = section({
  log: safePattern().optional().describe('A regular expression to look for in the line.'),
  stream: safePattern().optional().describe('A regular expression to look for in `stdout` or `stderr`.'),
});

function testsFor(
  patterns: { log?: RegExp; stream?: RegExp } = {},
): ((batch: RecordBatch, index: number) => boolean)[] {
  const { log, stream } = patterns;
  const streamMatches = STREAM_NAMES.map((name) => name !== '' && !!stream?.test(name));
  return [
    ...(stream
      ? [({ flags }: RecordBatch, index: number) => streamMatches[flags[index]! & RecordFlag.StreamMask]!]
      : []),
    ...(log ? [(batch: RecordBatch, index: number) => log.test(batch.logText(index))] : []),
  ];
}

export const grepFilter = defineFilter({
  type: 'grep',
  description: 'Keeps the records that match every `include` pattern and no `exclude` pattern.',
  options: { include: fieldPatterns.optional(), exclude: fieldPatterns.optional() },
  create(options) {
    const include = testsFor(options.include);
    const exclude = testsFor(options.exclude);
    return {
      apply: (batch) =>
        batch.retain(
          (index) =>
            include.every((test) => test(batch, index)) && !exclude.some((test) => test(batch, index)),
        ),
    };
  },
});
