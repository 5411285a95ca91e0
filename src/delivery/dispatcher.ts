import { OutputClosedError, type Output } from '../api/output.ts';
import { createdAtMs } from '../buffer/chunk-format.ts';
import type { StoredChunk } from '../buffer/chunk-store.ts';
import type { Lane } from '../buffer/lane.ts';
import type { OutputBuffer } from '../buffer/output-buffer.ts';
import { errorMessage } from '../errors.ts';
import { Circuit } from './circuit.ts';
import { Courier } from './courier.ts';
import { FlightMemory } from './flight-memory.ts';
import type { DeliveryOptions } from './options.ts';

const LARGEST_CHUNKS_IN_FLIGHT = 3;
/** A chunk passes its size limit by one frame. */
const FRAME_ALLOWANCE_BYTES = 256 * 1024;

function indexOfLeast(chunks: readonly StoredChunk[], amount: (chunk: StoredChunk) => number): number {
  return chunks.reduce((least, chunk, index) => (amount(chunk) < amount(chunks[least]!) ? index : least), 0);
}

/** Decides which of an output's chunks is sent next, and when. Sources take turns. */
export class Dispatcher {
  readonly circuit: Circuit;
  /** Why the last failed attempt failed. */
  lastError: string | undefined;
  inFlight = 0;

  private readonly output: Output;
  private readonly buffer: OutputBuffer;
  private readonly onClosed: (error: OutputClosedError) => void;
  private readonly courier: Courier;
  private readonly memory: FlightMemory;
  /** Lanes that have waiting chunks, in the order of their turns. */
  private readonly turns = new Set<Lane>();
  private running = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    output: Output,
    buffer: OutputBuffer,
    options: DeliveryOptions,
    onClosed: (error: OutputClosedError) => void,
  ) {
    this.onClosed = onClosed;
    this.output = output;
    this.buffer = buffer;
    this.circuit = new Circuit(options);
    this.courier = new Courier(output, buffer, options);
    const largestChunkBytes = Math.ceil(buffer.settings.buffer.maxChunkBytes) + FRAME_ALLOWANCE_BYTES;
    this.memory = new FlightMemory(largestChunkBytes * LARGEST_CHUNKS_IN_FLIGHT);
  }

  start(): void {
    this.running = true;
    this.dispatch();
  }

  offer(lane: Lane): void {
    this.turns.add(lane);
    this.dispatch();
  }

  /** Ends every wait and keeps further ones short, for a shutdown's grace period. */
  hurry(): void {
    this.circuit.hurry();
    for (const lane of this.turns) for (const chunk of lane.waiting) chunk.retryAtMs = 0;
    this.dispatch();
  }

  stop(): void {
    this.running = false;
    clearTimeout(this.timer);
    this.courier.stop();
  }

  private dispatch(): void {
    clearTimeout(this.timer);
    while (this.running && this.inFlight < this.circuit.concurrency && this.turns.size > 0) {
      const nowMs = performance.now();
      const wakeAtMs = this.circuit.probeAtMs > nowMs ? this.circuit.probeAtMs : this.sendNext(nowMs);
      if (wakeAtMs === undefined) continue;
      if (wakeAtMs < Infinity) this.timer = setTimeout(() => this.dispatch(), Math.ceil(wakeAtMs - nowMs));
      return;
    }
  }

  /** Starts one attempt, or returns when one could start; Infinity means when another has ended. */
  private sendNext(nowMs: number): number | undefined {
    let wakeAtMs = Infinity;
    for (const lane of this.turns) {
      if (lane.waiting.length === 0) this.turns.delete(lane);
      if (lane.waiting.length === 0 || (this.output.ordered && lane.inFlight > 0)) continue;
      const index = this.choose(lane, nowMs);
      const chunk = lane.waiting[index]!;
      if (chunk.retryAtMs > nowMs) {
        wakeAtMs = Math.min(wakeAtMs, chunk.retryAtMs);
        continue;
      }
      const memory = this.memory.lease(chunk.storedBytes);
      if (!memory) return Infinity;
      lane.tookNewest = index > 0 && index === lane.waiting.length - 1;
      this.turns.delete(lane);
      if (lane.waiting.length > 1) this.turns.add(lane);
      void this.send(lane, lane.take(index), memory);
      return undefined;
    }
    return wakeAtMs;
  }

  /** The oldest chunk that is due. Where order is free, fresh logs get every other turn ahead of a backlog. */
  private choose({ waiting, tookNewest }: Lane, nowMs: number): number {
    if (this.output.ordered) return 0;
    // Probing with the same chunks each time would mistake their own trouble for an outage.
    if (this.circuit.down) return indexOfLeast(waiting, (chunk) => chunk.failedAttempts);
    const newest = waiting.at(-1)!;
    const freshAfterMs = Date.now() - 2 * this.buffer.settings.flushIntervalMs;
    const behind = createdAtMs(waiting[0]!.id) < freshAfterMs;
    if (behind && !tookNewest && newest.retryAtMs <= nowMs) return waiting.length - 1;
    const due = waiting.findIndex((chunk) => chunk.retryAtMs <= nowMs);
    return due >= 0 ? due : indexOfLeast(waiting, (chunk) => chunk.retryAtMs);
  }

  private async send(lane: Lane, chunk: StoredChunk, memory: Buffer): Promise<void> {
    const wasProbe = this.circuit.down;
    this.inFlight++;
    let finished = true;
    const failure = await this.courier.deliver(chunk, lane.source, memory).catch((error: unknown) => {
      finished = false;
      if (error instanceof OutputClosedError) {
        this.stop();
        this.onClosed(error);
      }
      return errorMessage(error);
    });
    this.inFlight--;
    this.memory.release(memory);
    if (!this.running) return lane.putBack(chunk);
    if (failure === undefined) this.succeeded();
    else this.failed(chunk, failure, wasProbe);
    if (finished) lane.finish(chunk);
    else this.retry(lane, chunk);
    this.dispatch();
  }

  private succeeded(): void {
    const wasDown = this.circuit.down;
    this.circuit.succeeded();
    if (wasDown) {
      this.buffer.log.info('delivery has resumed');
      this.buffer.setDestinationDown(false);
    }
  }

  private failed(chunk: StoredChunk, cause: string, wasProbe: boolean): void {
    const { circuit, buffer } = this;
    // If others have succeeded since this chunk last failed, the trouble is its own and must not stop them.
    const aloneInFailing = chunk.failedAttempts > 0 && circuit.successes > chunk.successesAtFailure;
    if (circuit.down || !aloneInFailing) circuit.failed(wasProbe);
    chunk.failedAttempts++;
    chunk.successesAtFailure = circuit.successes;
    if (circuit.down) buffer.setDestinationDown(true);
    this.lastError = cause;
  }

  private retry(lane: Lane, chunk: StoredChunk): void {
    const { circuit, buffer, lastError: cause = '' } = this;
    chunk.retryAtMs = circuit.down
      ? circuit.probeAtMs
      : performance.now() + circuit.backoffMs(chunk.failedAttempts);
    buffer.services.counters.add('retries', { output: buffer.settings.name });
    const message = `delivery failed, and the data waits for a retry: ${cause}`;
    // One failure is routine. Causes can hold ids that differ each time, so their start is the topic.
    if (chunk.failedAttempts === 1 && !circuit.down) buffer.log.debug(message);
    else buffer.log.error(message, cause.slice(0, 16));
    lane.putBack(chunk);
    this.turns.add(lane);
  }
}
