import { gunzipSync } from 'node:zlib';
import { OutputClosedError, RefusedError, type Chunk, type Output, type Refusal } from '../api/output.ts';
import { deflateBlock, type Block } from '../buffer/block.ts';
import { blocksOf, summarise, type ChunkFrameMeta } from '../buffer/chunk-format.ts';
import { unsettled, type StoredChunk } from '../buffer/chunk-store.ts';
import { blocksWithin, gzipMember } from '../buffer/gzip-member.ts';
import type { OutputBuffer } from '../buffer/output-buffer.ts';
import { splitIntoPieces } from '../buffer/pieces.ts';
import { errorMessage } from '../errors.ts';
import { HOUR_MS } from '../records/batch.ts';
import { encodingNamed } from '../records/encodings.ts';
import type { SourceIdentity } from '../records/identity.ts';
import { readFrames } from '../storage/frame.ts';
import type { DeliveryOptions } from './options.ts';

function groupByHour(blocks: readonly Block[]): Block[][] {
  const byHour = new Map<number, Block[]>();
  for (const block of blocks) {
    if (!byHour.get(block.hour)?.push(block)) byHour.set(block.hour, [block]);
  }
  return [...byHour.values()];
}

/** Makes one attempt at a stored chunk: verifies it, hands each hour to the output, sets aside what must be. */
export class Courier {
  private readonly output: Output;
  private readonly buffer: OutputBuffer;
  private readonly options: DeliveryOptions;
  private readonly attempts = new Set<AbortController>();
  private stopped = false;

  constructor(output: Output, buffer: OutputBuffer, options: DeliveryOptions) {
    this.output = output;
    this.buffer = buffer;
    this.options = options;
  }

  /**
   * Resolves when every record is delivered or set aside, with the last failure if attempts ran out.
   * Rejects when the chunk must be tried again.
   */
  async deliver(stored: StoredChunk, source: SourceIdentity, memory: Buffer): Promise<string | undefined> {
    const bytes = stored.store.read(stored, memory);
    const frames = readFrames<ChunkFrameMeta>(stored.id, bytes);
    const blocks = blocksOf(frames);
    const damaged = summarise(stored.id, blocks).records < stored.records;
    const hours = groupByHour(blocks);
    const settledHours = new Set(stored.settled?.map(({ hour }) => hour));
    let failure: string | undefined;
    for (const [index, hourBlocks] of hours.entries()) {
      const { hour } = hourBlocks[0]!;
      if (settledHours.has(hour)) continue;
      const { records, rawBytes } = summarise(stored.id, hourBlocks);
      // The whole chunk may have arrived before it was damaged; the remains must not overwrite that.
      const suffix = damaged ? `-salvaged-${hour}` : index > 0 ? `-${index}` : '';
      const { encoding } = frames[0]!.meta;
      const gzip = gzipMember(hourBlocks, hours.length === 1 && !damaged ? memory : undefined);
      const exhausted = await this.deliverHour(stored, {
        id: stored.id + suffix,
        source,
        encoding,
        hourStartMs: hour * HOUR_MS,
        records,
        gzip,
        split: (limits) =>
          splitIntoPieces(gzip, blocksWithin(gzip, hourBlocks), limits, encodingNamed(encoding)),
      });
      failure ??= exhausted;
      (stored.settled ??= []).push({ hour, records, rawBytes });
    }
    if (damaged) {
      const lost = unsettled(stored);
      const reason = `damaged: ${lost.records} of ${stored.records} records fail their checksum; the rest shipped`;
      await this.buffer.setAside.keepBytes(stored, bytes, reason);
      this.buffer.countDrop(source.tag, 'damaged', lost, reason);
    }
    return failure;
  }

  stop(): void {
    this.stopped = true;
    for (const attempt of this.attempts) attempt.abort(new Error('the agent is stopping'));
  }

  private async deliverHour(stored: StoredChunk, chunk: Chunk): Promise<string | undefined> {
    if (this.stopped) throw new Error('the agent is stopping');
    let refusal: Refusal | void;
    try {
      if (encodingNamed(chunk.encoding).split !== this.output.encoding.split) {
        throw new RefusedError(`it was buffered as ${chunk.encoding}, for an output of another type`);
      }
      refusal = await this.writeWithDeadline(chunk);
    } catch (error) {
      if (error instanceof OutputClosedError) throw error;
      if (error instanceof RefusedError) {
        await this.setAside(chunk, 'refused', error.message);
        return undefined;
      }
      // An attempt that a shutdown cut short is no failure of the destination's.
      if (this.stopped || stored.failedAttempts + 1 < (this.options.retry.max_attempts ?? Infinity))
        throw error;
      await this.setAside(chunk, 'retries_exhausted', errorMessage(error));
      return errorMessage(error);
    }
    const refused = new Set(refusal?.records);
    if (refusal && refused.size > 0) await this.setAside(chunk, 'refused', refusal.reason, refused);
    const { counters } = this.buffer.services;
    const labels = { output: this.buffer.settings.name };
    counters.add('records_delivered', labels, chunk.records - refused.size);
    counters.add('chunks_delivered', labels);
    counters.add('bytes_delivered', labels, chunk.gzip.length);
    return undefined;
  }

  private async writeWithDeadline(chunk: Chunk): Promise<Refusal | void> {
    const attempt = new AbortController();
    const { timeout: timeoutMs } = this.options;
    const timer = setTimeout(
      () => attempt.abort(new Error(`no answer within ${timeoutMs / 1000}s`)),
      timeoutMs,
    );
    this.attempts.add(attempt);
    try {
      // Not left to the output, so that one which ignores its signal cannot hold a slot for ever.
      return await new Promise((resolve, reject) => {
        attempt.signal.addEventListener('abort', () => reject(attempt.signal.reason));
        this.output.write(chunk, attempt.signal).then(resolve, reject);
      });
    } finally {
      clearTimeout(timer);
      this.attempts.delete(attempt);
    }
  }

  private async setAside(
    chunk: Chunk,
    reason: string,
    cause: string,
    only?: ReadonlySet<number>,
  ): Promise<void> {
    let raw = gunzipSync(chunk.gzip);
    let { id, records } = chunk;
    if (only && only.size < records) {
      raw = Buffer.concat(
        encodingNamed(chunk.encoding)
          .split(raw)
          .filter((_, index) => only.has(index)),
      );
      records = only.size;
      id = `${id}-r`;
    }
    const block = deflateBlock(raw, chunk.hourStartMs / HOUR_MS, records);
    const detail = `${reason}: ${cause}`;
    const summary = await this.buffer.setAside.keepBlocks(id, chunk, [block], detail);
    this.buffer.countDrop(chunk.source.tag, reason, summary, detail);
  }
}
