import { defineFilter, RecordFlag, section, type SourceIdentity } from 'tailrace/plugin';
import { safePattern, type Pattern } from '../shared/safe-pattern.ts';

const STREAM_NAMES = ['', 'stdout', 'stderr'];

const fieldPatterns = section({
  log: safePattern().optional().describe('A regular expression to look for in the line.'),
  stream: safePattern().optional().describe('A regular expression to look for in `stdout` or `stderr`.'),
});

function passes(text: string, include: Pattern | undefined, exclude: Pattern | undefined): boolean {
  return (include?.test(text) ?? true) && !exclude?.test(text);
}

export const grepFilter = defineFilter({
  type: 'grep',
  description: 'Keeps the records that match every `include` pattern and no `exclude` pattern.',
  options: { include: fieldPatterns.optional(), exclude: fieldPatterns.optional() },
  conflict: ({ include, exclude }) =>
    (include?.log ?? include?.stream ?? exclude?.log ?? exclude?.stream)
      ? undefined
      : 'needs a pattern, such as "exclude: { log: healthz }"',
  create({ include = {}, exclude = {} }) {
    // A record without a stream matches no stream pattern.
    const streamPasses = STREAM_NAMES.map((name) =>
      name === '' ? !include.stream : passes(name, include.stream, exclude.stream),
    );
    const readsText = !!(include.log ?? exclude.log);
    /** By stream, whether the first part of a line that has not ended was removed. */
    const removing = new WeakMap<SourceIdentity, boolean[]>();
    return {
      apply(batch, source) {
        const removed = removing.get(source) ?? [];
        removing.set(source, removed);
        batch.retain((index) => {
          const flags = batch.flags[index]!;
          const stream = flags & RecordFlag.StreamMask;
          if (!streamPasses[stream]) return false;
          if (!readsText) return true;
          const continues = flags >>> RecordFlag.PartShift > 1;
          const keep = continues ? !removed[stream] : passes(batch.logText(index), include.log, exclude.log);
          removed[stream] = !keep && (flags & RecordFlag.Partial) !== 0;
          return keep;
        });
      },
    };
  },
});
