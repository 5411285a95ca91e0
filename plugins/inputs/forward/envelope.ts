import { decode } from '@msgpack/msgpack';
import { Kind, MsgpackError, MsgpackReader, z, type Receipt, type SourceIdentity } from 'tailrace/plugin';

/** Room for a tag made from the longest path. */
const MAX_TAG_BYTES = 8192;
const MAX_OPTION_BYTES = 16 * 1024;

const name = z.string().max(4096);
const origin = z.object({
  source: z.discriminatedUnion('kind', [
    z.object({ kind: z.literal('kubernetes'), namespace: name, pod: name, uid: name, container: name }),
    z.object({ kind: z.literal('docker'), host: name, containerId: name }),
    z.object({ kind: z.literal('file'), host: name, path: name }),
    z.object({ kind: z.literal('tag') }),
  ]),
  id: z.string().max(128),
  records: z.int().nonnegative(),
});

/** A message without its records decoded. */
export interface Envelope {
  source: SourceIdentity;
  /** Entries in a row, each `[time, record]`; or a time and a record, in a message that holds just one. */
  payload: Buffer;
  single: boolean;
  compression: unknown;
  /** The `chunk` option, still packed, since it must be echoed exactly. */
  ackToken?: Buffer;
  receipt?: Receipt;
  /** Fluent Bit also sends metrics and traces. */
  holdsLogs: boolean;
}

const reader = new MsgpackReader();

function readOptions(envelope: Envelope): void {
  const kind = reader.next();
  if (kind === Kind.Nil) return;
  if (kind !== Kind.Map) throw new MsgpackError('its options are not a map');
  for (let pairs = reader.count; pairs > 0; pairs--) {
    reader.skipItems(reader.next());
    const key = reader.bytes.toString('latin1', reader.start, Math.min(reader.at, reader.start + 32));
    const start = reader.at;
    reader.skip();
    if (reader.at - start > MAX_OPTION_BYTES) throw new MsgpackError('an option is too large');
    const packed = reader.bytes.subarray(start, reader.at);
    if (key === 'chunk') envelope.ackToken = Buffer.from(packed);
    else if (key === 'compressed') envelope.compression = decode(packed) ?? 'text';
    else if (key === 'fluent_signal') envelope.holdsLogs = !decode(packed);
    else if (key === 'tailrace') readOrigin(envelope, decode(packed));
  }
}

/** What a later release may say that this one does not know is passed over, and the records go by their tag. */
function readOrigin(envelope: Envelope, option: unknown): void {
  const { data } = origin.safeParse(option);
  if (!data) return;
  envelope.source = { ...data.source, tag: envelope.source.tag };
  envelope.receipt = { id: data.id, records: data.records };
}

/** Reads any of the protocol's four modes. Returns nothing for Fluentd's heartbeat. */
export function readEnvelope(message: Buffer): Envelope | undefined {
  const outer = reader.reset(message).next();
  const elements = reader.count;
  if (outer === Kind.Nil) return undefined;
  if (outer !== Kind.Array || elements < 2) throw new MsgpackError('it is not a forward message');
  const tagKind = reader.next();
  if ((tagKind !== Kind.Text && tagKind !== Kind.Binary) || reader.at - reader.start > MAX_TAG_BYTES) {
    throw new MsgpackError(`its tag is not text of up to ${MAX_TAG_BYTES} bytes`);
  }
  const source = { kind: 'tag', tag: message.toString('utf8', reader.start, reader.at) } as const;

  const second = reader.at;
  const kind = reader.next();
  const single = kind !== Kind.Array && kind !== Kind.Text && kind !== Kind.Binary;
  const start = single ? second : reader.start;
  reader.skipItems(kind, -2);
  if (single) reader.skip();
  const envelope = {
    source,
    payload: message.subarray(start, reader.at),
    single,
    compression: 'text',
    holdsLogs: true,
  };
  if (elements > (single ? 3 : 2)) readOptions(envelope);
  // Only packed entries can be compressed, whatever the options say.
  if (single || kind === Kind.Array) envelope.compression = 'text';
  return envelope;
}

/** The tag of a message that has only begun to arrive, if it has come. */
export function peekTag(start: Buffer): string | undefined {
  const isTagged =
    reader.reset(start).nextIfComplete() === Kind.Array && reader.nextIfComplete() === Kind.Text;
  return isTagged && reader.at <= MAX_TAG_BYTES ? start.toString('utf8', reader.start, reader.at) : undefined;
}
