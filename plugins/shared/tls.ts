import { readFileSync } from 'node:fs';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { errorMessage, UserError, type Log } from 'tailrace/plugin';

const RELOAD_INTERVAL_MS = 60_000;

export interface TlsFiles {
  readonly ca_file?: string | undefined;
  readonly cert_file?: string | undefined;
  readonly key_file?: string | undefined;
}

/** Reads and tries the files at start-up, so that a mistake is named before any peer connects. */
export function loadTlsFiles(files: TlsFiles): SecureContextOptions {
  try {
    const [ca, cert, key] = [files.ca_file, files.cert_file, files.key_file].map(
      (path) => path && readFileSync(path),
    );
    if (ca && !ca.includes('-----BEGIN ')) throw new Error(`${files.ca_file} holds no PEM certificate`);
    createSecureContext({ ca, cert, key });
    return { ca, cert, key };
  } catch (error) {
    throw new UserError(
      `cannot use the TLS files, which must be PEM and belong together: ${describeTlsError(error)}`,
    );
  }
}

/** Certificates are renewed in place, long before any restart. Returns the function that stops this. */
export function followTlsFiles(
  files: TlsFiles,
  log: Log,
  apply: (loaded: SecureContextOptions) => void,
): () => void {
  const timer = setInterval(() => {
    try {
      apply(loadTlsFiles(files));
    } catch (error) {
      log.warn(`${errorMessage(error)}; the last good ones stay in use`);
    }
  }, RELOAD_INTERVAL_MS).unref();
  return () => clearInterval(timer);
}

/** OpenSSL's own message is a line of codes and source files around this reason. */
export function describeTlsError(error: unknown): string {
  const { library, reason } = error as { library?: string; reason?: string };
  return library && reason ? `TLS: ${reason}` : errorMessage(error);
}
