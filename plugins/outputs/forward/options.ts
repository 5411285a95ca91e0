import {
  address,
  choice,
  duration,
  flag,
  list,
  localPath,
  section,
  size,
  text,
  z,
  type OptionsOf,
} from 'tailrace/plugin';

const tlsOptions = section({
  ca_file: localPath().optional().describe("The authority to trust, instead of Node's built-in ones."),
  cert_file: localPath().optional().describe('A client certificate, for mutual TLS.'),
  key_file: localPath().optional().describe('Its private key.'),
  server_name: text()
    .optional()
    .describe("The name to expect in the server's certificate, if not its host name."),
  verify: flag().prefault(true).describe('Without it, anyone on the path can pose as the server.'),
});

/** `tls: true` turns it on with the defaults. */
function expandSwitch(value: unknown): unknown {
  const { data: on } = flag().safeParse(value);
  return on === undefined ? value : on ? {} : undefined;
}

export const forwardOutputOptions = {
  servers: list(address(24224))
    .refine((servers) => servers.length > 0, 'needs at least one server')
    .describe('Each is `host:port`. Every address of a name counts as a server.'),
  compression: choice(['gzip', 'none'])
    .prefault('gzip')
    .describe('`none` costs more CPU too, since buffers hold gzip.'),
  ack: flag().prefault(true).describe('Without acknowledgements, records can be lost unnoticed.'),
  tls: z.preprocess(expandSwitch, tlsOptions.optional()).optional(),
  shared_key: text().optional().describe("The servers' shared key."),
  username: text().optional().describe('For servers that ask for a user.'),
  password: text().optional().describe("That user's password."),
  self_hostname: text().optional().describe('The name to give in the handshake.'),
  max_message_size: size('1KiB', '512MiB')
    .prefault('4MiB')
    .describe('Chunks are cut to this size before compression. Fluent Bit takes up to 6,144,000 bytes.'),
  connection_lifetime: duration('10ms', '1d')
    .prefault('1m')
    .describe(
      'Names are resolved and connections made again this often, so that new servers get their share.',
    ),
};

export type ForwardOutputOptions = OptionsOf<typeof forwardOutputOptions>;
