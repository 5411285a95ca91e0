import { choice, section, size } from '../api/options.ts';
import type { z } from 'zod';

const DEFAULT_MAX_BYTES = { filesystem: 1024 ** 3, memory: 32 * 1024 ** 2 };

export const bufferOptions = section({
  type: choice(['filesystem', 'memory'])
    .prefault('filesystem')
    .describe('Where chunks wait. With `memory`, the log files themselves are the recovery copy.'),
  max_size: size('64KiB', '16TiB')
    .optional()
    .describe('Compressed bytes for all sources together: 1GiB on disk or 32MiB in memory by default.'),
  max_source_size: size('16KiB', '16TiB')
    .optional()
    .describe('Compressed bytes for one source. Without it, one source can take 80% of the free space.'),
  overflow: choice(['block', 'drop_oldest', 'drop_newest'])
    .prefault('block')
    .describe('What happens to a source that is over its share: reading pauses, or records are dropped.'),
  max_chunk_size: size('4KiB', '64MiB')
    .prefault('4MiB')
    .describe('A chunk is sealed before its flush time when its compressed size passes this.'),
}).transform((options) => {
  const maxBytes = options.max_size ?? DEFAULT_MAX_BYTES[options.type];
  const maxSourceBytes = options.max_source_size ?? maxBytes;
  return {
    type: options.type,
    overflow: options.overflow,
    maxBytes,
    maxSourceBytes,
    // Several chunks must fit in a source's share, or sending and reading could not overlap.
    maxChunkBytes: Math.min(options.max_chunk_size, maxBytes / 8, maxSourceBytes / 4),
  };
});

export type BufferOptions = z.output<typeof bufferOptions>;
