import type { Output, OutputClosedError } from '../api/output.ts';
import { sumOf } from '../buffer/block.ts';
import { OutputBuffer, type BufferServices } from '../buffer/output-buffer.ts';
import type { OutputConfig } from '../config/schema.ts';
import { Dispatcher } from '../delivery/dispatcher.ts';
import type { Log } from '../telemetry/log.ts';

export interface DestinationStatus {
  name: string;
  down: boolean;
  /** How long every attempt has failed; 0 after a success. */
  failingForMs: number;
  lastError: string | undefined;
  bufferBytes: number;
  bufferLimitBytes: number;
  waitingChunks: number;
  chunksInFlight: number;
  pausedSources: number;
}

export interface DestinationEvents {
  readonly progressed: () => void;
  readonly closed: (error: OutputClosedError) => void;
}

/** One configured output with its buffer and its delivery. */
export class Destination {
  readonly config: OutputConfig;
  readonly output: Output;
  readonly buffer: OutputBuffer;
  readonly dispatcher: Dispatcher;

  constructor(
    config: OutputConfig,
    output: Output,
    services: BufferServices,
    log: Log,
    { progressed, closed }: DestinationEvents,
  ) {
    const { name, options } = config;
    this.config = config;
    this.output = output;
    this.buffer = new OutputBuffer(
      {
        name,
        encoding: output.encoding,
        byHour: !output.ordered,
        flushIntervalMs: options.flush_interval,
        buffer: options.buffer,
      },
      services,
      log,
      { chunkReady: (lane) => this.dispatcher.offer(lane), progressed },
    );
    this.dispatcher = new Dispatcher(output, this.buffer, options, closed);
  }

  get empty(): boolean {
    for (const lane of this.buffer.lanes.values()) if (!lane.empty) return false;
    return true;
  }

  flush(): void {
    for (const lane of this.buffer.lanes.values()) lane.flush();
  }

  status(): DestinationStatus {
    const { circuit, lastError, inFlight } = this.dispatcher;
    const lanes = [...this.buffer.lanes.values()];
    return {
      name: this.config.name,
      down: circuit.down,
      failingForMs: circuit.failingSinceMs === undefined ? 0 : performance.now() - circuit.failingSinceMs,
      lastError,
      bufferBytes: this.buffer.bytes,
      bufferLimitBytes: this.config.options.buffer.maxBytes,
      waitingChunks: sumOf(lanes, (lane) => lane.waiting.length),
      chunksInFlight: inFlight,
      pausedSources: lanes.filter((lane) => lane.paused).length,
    };
  }

  async stop(): Promise<void> {
    this.dispatcher.stop();
    for (const lane of this.buffer.lanes.values()) lane.stop();
    await this.output.close();
  }
}
