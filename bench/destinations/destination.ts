export type Encoding = 'json' | 'raw';

export interface DestinationAddress {
  type: 's3';
  endpoint: string;
  region: string;
  bucket: string;
}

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
  receivedBytes(): number;
  /** Decodes everything that arrived, which is best left until the agent has stopped. */
  deliveries(): Iterable<Delivery>;
  /** Refuses connections, until `restart` or for good. */
  stop(): Promise<void>;
  restart(): Promise<void>;
}

export type StartDestination = (encoding: Encoding) => Promise<Destination>;
