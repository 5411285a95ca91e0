import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { findFreePort, LOOPBACK_HOST } from '../support/loopback.ts';
import { scratch } from '../support/scratch.ts';
import { startPeerProcess } from './peer-process.ts';
import { expectReceivedFrom, peerSuite, type Peer } from './peer-suite.ts';

const LAUNCHER = process.env.FLUENTD;
const HOSTNAME = 'fluentd.test';
const PROMPT_FLUSH = { flush_mode: 'interval', flush_interval: 0.2, flush_thread_interval: 0.1 };

/** An object becomes a section, and a setting that is undefined is left out. */
function formatConfig(settings: object): string {
  const lines = Object.entries(settings).map(([name, value]) => {
    if (value === undefined) return '';
    if (typeof value !== 'object') return `${name} ${value}\n`;
    return `<${name}>\n${formatConfig(value)}</${name.split(' ')[0]}>\n`;
  });
  return lines.join('');
}

/** A forward input and one output, in a single process. */
async function start(input: object, output: object, filter?: object) {
  const directory = scratch();
  const port = await findFreePort();
  const config = {
    source: { '@type': 'forward', bind: LOOPBACK_HOST, port, ...input },
    'filter **': filter,
    // Without this its own log would be routed to the output too.
    'label @FLUENT_LOG': { 'match **': { '@type': 'null' } },
    'match **': output,
  };
  writeFileSync(join(directory, 'fluent.conf'), formatConfig(config));
  const args = ['--no-supervisor', '-c', 'fluent.conf'];
  return { port, ...(await startPeerProcess(LAUNCHER!, args, directory, /worker is now running/)) };
}

const fluentd: Peer = {
  startSender: (port, { gzip, ack, sharedKey, user, tls }, settings) =>
    start(
      {},
      {
        '@type': 'forward',
        // The only level that tells of acknowledgements.
        '@log_level': 'trace',
        compress: gzip ? 'gzip' : undefined,
        require_ack_response: ack,
        ...(tls && { transport: 'tls', tls_cert_path: tls.ca }),
        ...(tls?.isMutual && {
          tls_client_cert_path: tls.clientCert,
          tls_client_private_key_path: tls.clientKey,
        }),
        ...settings,
        security: sharedKey && { shared_key: sharedKey, self_hostname: HOSTNAME },
        server: { name: 'localhost', host: LOOPBACK_HOST, port, ...user },
        buffer: PROMPT_FLUSH,
      },
    ),
  async startReceiver({ sharedKey, user, tls }) {
    const path = join(scratch(), 'received');
    const input = {
      security: sharedKey && { shared_key: sharedKey, self_hostname: HOSTNAME, user_auth: !!user, user },
      'transport tls': tls && {
        cert_path: tls.serverCert,
        private_key_path: tls.serverKey,
        ...(tls.isMutual && { ca_path: tls.ca, client_cert_auth: true }),
      },
    };
    const filter = {
      '@type': 'record_transformer',
      enable_ruby: true,
      renew_record: true,
      record: { message: `\${tag}: [\${time.strftime('%s.%N')}, \${JSON.generate(record)}]` },
    };
    const output = {
      '@type': 'file',
      path,
      append: true,
      add_path_suffix: false,
      format: { '@type': 'single_value' },
      'buffer []': { '@type': 'memory', ...PROMPT_FLUSH },
    };
    return { ...(await start(input, output, filter)), path };
  },
  logs: { acknowledged: /got a correct ack response/, refused: /authentication failed/ },
};

describe.skipIf(!LAUNCHER)('Fluentd', () => {
  peerSuite(fluentd);

  test('sending over a connection that it keeps', () =>
    expectReceivedFrom(fluentd, { link: { ack: true }, settings: { keepalive: 'true' } }));
});
