import { crc32 } from 'node:zlib';
import type { RecordBatch, Source } from 'tailrace/plugin';
import { decodeLines, detectFormat, type EntrySink, type Format } from './decode/lines.ts';
import {
  byteOrderMarkLength,
  convertibleLength,
  leadingNulLength,
  wholeLinesLength,
} from './decode/text-encoding.ts';
import type { Generation } from './files/generation.ts';
import { ANCHOR_BYTES } from './files/log-file.ts';
import type { TailOptions } from './options.ts';

/** Enough for a well-compressing block, and little enough to stay in the processor's cache. */
const WINDOW_BYTES = 512 * 1024;
/** Within a long line, so that the read that ends it brings little of the next. */
const SHORT_WINDOW_BYTES = 64 * 1024;
const LINE_PREFIX_ALLOWANCE_BYTES = 1024;
/** JSON may spell one byte with six, and a Docker line cannot be decoded in parts. */
const DOCKER_EXPANSION = 6;
const OPEN_BRACE = 0x7b;

export interface WindowRequest {
  /** The offset at which to stop, as if the file ended there. */
  readonly limit: number;
  /** Whether to take a last line that has no newline. */
  readonly takeUnterminated: boolean;
  /** The size of the unfinished lines that the sink holds. */
  readonly heldBytes: number;
}

interface Window {
  /** Starts at the mark. The bytes before it in the batch are the mark's anchor. */
  readonly bytes: Buffer;
  readonly start: number;
  readonly atEnd: boolean;
}

/** Reads the next stretch of a generation into a batch, decodes it and moves the generation's mark. */
export class WindowReader {
  private readonly options: TailOptions;
  private readonly source: Source;

  constructor(options: TailOptions, source: Source) {
    this.options = options;
    this.source = source;
  }

  /** Returns how many bytes were consumed. */
  read(generation: Generation, batch: RecordBatch, sink: EntrySink, request: WindowRequest): number {
    const { encoding, max_line_size: maxLineBytes } = this.options;
    const { offset } = generation.mark;
    const firstBytes = request.heldBytes > SHORT_WINDOW_BYTES ? SHORT_WINDOW_BYTES : WINDOW_BYTES;
    for (let wantedBytes = firstBytes; ; wantedBytes *= 2) {
      const window = this.fill(generation, batch, wantedBytes, request.limit);
      if (!window) return 0;
      const { bytes, start, atEnd } = window;
      const skipped = this.preambleLength(generation, batch, window);
      const rest = bytes.subarray(skipped);
      const atLimit = offset + bytes.length >= request.limit;
      const { archive } = generation.file!;
      generation.unfinishedArchive = atEnd && !atLimit && !!archive && !archive.complete;
      // Nothing will ever complete the last line of a finished archive.
      const takeAll =
        atEnd && (request.takeUnterminated || atLimit || (!!archive && !generation.unfinishedArchive));
      let length = takeAll ? rest.length : wholeLinesLength(rest, encoding);
      if (length === 0 && skipped === 0 && !atEnd) {
        const expansion = rest[0] === OPEN_BRACE && generation.mark.format !== 'plain' ? DOCKER_EXPANSION : 1;
        if (wantedBytes < maxLineBytes * expansion + LINE_PREFIX_ALLOWANCE_BYTES) continue;
        length = convertibleLength(rest, encoding);
      }
      generation.unread = !atEnd;
      generation.seenBytes =
        atEnd && !atLimit ? offset + bytes.length : Math.max(generation.seenBytes, offset + bytes.length);
      if (atEnd) archive?.rest();
      if (skipped + length > 0)
        this.consume(generation, batch, sink, start + skipped, length, skipped + length);
      return skipped + length;
    }
  }

  /** The anchor is read with the window, in one call, so no truncation can slip between check and read. */
  private fill(
    generation: Generation,
    batch: RecordBatch,
    wantedBytes: number,
    limit: number,
  ): Window | undefined {
    const file = generation.file!;
    const { offset, anchorCrc } = generation.mark;
    const start = Math.min(ANCHOR_BYTES, offset);
    const length = start + Math.max(0, Math.min(wantedBytes, limit - offset));
    batch.clear();
    batch.reserve(length);
    batch.length = file.read(batch.bytes, length, offset - start);
    if (batch.length < start && generation.rotated) {
      generation.unread = false;
      generation.seenBytes = offset;
      generation.unfinishedArchive = !!file.archive && !file.archive.complete;
    } else if (batch.length < start || crc32(batch.bytes.subarray(0, start)) !== anchorCrc) {
      generation.detach('truncated');
    } else if (!file.archive && (offset === 0 || batch.length > start)) {
      // At the start there is no anchor, and in a repetitive log a rewritten file can have the same one.
      generation.verifyHead();
    }
    if (!generation.file || batch.length < start) return undefined;
    return {
      bytes: batch.bytes.subarray(start, batch.length),
      start,
      atEnd: batch.length < start + wantedBytes,
    };
  }

  /** A byte order mark, or the hole that copytruncate leaves when a writer keeps its offset. */
  private preambleLength({ mark }: Generation, batch: RecordBatch, { bytes, start }: Window): number {
    const { encoding } = this.options;
    const markLength = mark.offset === 0 ? byteOrderMarkLength(bytes, encoding) : 0;
    const inHole = !mark.openLine && leadingNulLength(batch.bytes.subarray(0, start), encoding) === start;
    if (markLength > 0 || !inHole) return markLength;
    const nulBytes = leadingNulLength(bytes, encoding);
    this.source.countSkippedBytes('nul', nulBytes);
    return nulBytes;
  }

  private consume(
    generation: Generation,
    batch: RecordBatch,
    sink: EntrySink,
    start: number,
    length: number,
    advance: number,
  ): void {
    const { mark } = generation;
    const { encoding } = this.options;
    let end = start + length;
    const anchorCrc = crc32(batch.bytes.subarray(Math.max(0, end - ANCHOR_BYTES), end));
    if (encoding !== 'utf-8') {
      start = batch.appendText(
        new TextDecoder(encoding, { ignoreBOM: true }).decode(batch.bytes.subarray(start, end)),
      );
      end = batch.length;
    }
    const format = this.formatOf(mark.format, batch, start, end);
    const openLine = decodeLines(
      batch,
      start,
      end,
      { format: format ?? 'plain', openLine: mark.openLine },
      sink,
    );
    generation.mark = { ...mark, offset: mark.offset + advance, anchorCrc, format, openLine };
  }

  private formatOf(
    known: Format | undefined,
    batch: RecordBatch,
    start: number,
    end: number,
  ): Format | undefined {
    if (this.options.format !== 'auto') return this.options.format;
    // A container's file that looked plain may only have begun with a torn line.
    const settled = known !== 'plain' || this.source.identity.kind === 'file';
    return (settled ? known : undefined) ?? detectFormat(batch, start, end) ?? known;
  }
}
