import type { Figures } from '../metrics.ts';

export type Encoding = 'json' | 'raw';

export interface S3Address {
  type: 's3';
  endpoint: string;
  region: string;
  bucket: string;
}

/** Expects gzip, and requests for acknowledgement. */
export interface ForwardAddress {
  type: 'forward';
  host: string;
  port: number;
}

export interface KinesisAddress {
  type: 'kinesis';
  host: string;
  port: number;
  /** Signs the server's certificate. */
  caFile: string;
  region: string;
  stream: string;
  /** What a record holds: a compressed batch of lines, or one plain line. */
  framing: 'gzip' | 'line';
}

export type DestinationAddress = S3Address | ForwardAddress | KinesisAddress;

/** Application lines of one source that arrived together. */
export interface Delivery {
  sourceIndex: number;
  arrivalTimeMs: number;
  lines: string[];
}

/** A loopback server that an agent ships to. */
export interface Destination {
  readonly address: DestinationAddress;
  /** Cheap enough to poll while the agent is being measured. */
  receivedLineCount(): number;
  /** What the lines that arrived cost at this destination, such as bytes for each. */
  costs(): Figures;
  /** Decodes everything that arrived, which is best left until the agent has stopped. */
  deliveries(): Iterable<Delivery>;
  /** Refuses connections, until `restart` or for good. */
  stop(): Promise<void>;
  restart(): Promise<void>;
}

export type StartDestination = (encoding: Encoding) => Promise<Destination>;
