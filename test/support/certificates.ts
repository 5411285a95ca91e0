import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratch } from './scratch.ts';

/** A throwaway authority, with a server certificate for loopback and a client certificate. */
export function createCertificates() {
  const directory = scratch();
  const create = (name: string, ...flags: string[]) => {
    const key = [
      '-newkey',
      'ec',
      '-pkeyopt',
      'ec_paramgen_curve:prime256v1',
      '-nodes',
      '-keyout',
      `${name}.key`,
    ];
    const certificate = ['-x509', '-days', '2', '-subj', `/CN=${name}`, '-out', `${name}.crt`];
    execFileSync('openssl', ['req', ...key, ...certificate, ...flags], { cwd: directory, stdio: 'pipe' });
    return [join(directory, `${name}.crt`), join(directory, `${name}.key`)] as const;
  };
  const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE'];
  const [ca] = create('ca');
  const [serverCert, serverKey] = create(
    'localhost',
    ...signed,
    '-addext',
    'subjectAltName=DNS:localhost,IP:127.0.0.1',
  );
  const [clientCert, clientKey] = create('client', ...signed);
  return { ca, serverCert, serverKey, clientCert, clientKey };
}
