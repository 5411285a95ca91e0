import {
  address,
  duration,
  integer,
  list,
  localPath,
  section,
  size,
  text,
  type OptionsOf,
} from 'tailrace/plugin';

export const forwardInputOptions = {
  listen: address(24224)
    .prefault('127.0.0.1:24224')
    .describe('Use `0.0.0.0:24224` to take records from other hosts.'),
  tls: section({
    cert_file: localPath().describe("The server's certificate chain, in PEM."),
    key_file: localPath().describe('Its private key.'),
    ca_file: localPath()
      .optional()
      .describe('If given, senders must present a certificate from this authority.'),
  }).optional(),
  shared_key: text().optional().describe('Senders must prove that they know it.'),
  users: list(section({ username: text(), password: text() }))
    .optional()
    .describe('Entries with `username` and `password`; senders must then name one. It needs `shared_key`.'),
  self_hostname: text().optional().describe('The name to give in the handshake.'),
  max_message_size: size('1KiB', '512MiB').prefault('64MiB').describe('The largest message, as sent.'),
  max_inflated_size: size('1KiB', '512MiB')
    .prefault('64MiB')
    .describe('The most that a gzip message may inflate to.'),
  max_connections: integer(1, 1_000_000).prefault(4096).describe('Further connections are closed at once.'),
  max_tags: integer(1, 1_000_000)
    .prefault(20_000)
    .describe('Distinct sources within five minutes. A message for a further one is refused.'),
  idle_timeout: duration('10ms', '1d')
    .prefault('10m')
    .describe('A connection that is silent this long is closed.'),
};

export type ForwardInputOptions = OptionsOf<typeof forwardInputOptions>;
