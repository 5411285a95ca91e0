import { mkdir, open, rename, rm } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  defineOutput,
  errorCode,
  errorMessage,
  localPath,
  RefusedError,
  RetryableError,
} from 'tailrace/plugin';
import { layoutOptions, objectLayout } from '../shared/object-layout.ts';

async function writeAndSync(path: string, flags: string, bytes?: Buffer): Promise<void> {
  const file = await open(path, flags, 0o640);
  try {
    if (bytes) await file.writeFile(bytes);
    await file.sync();
  } finally {
    await file.close();
  }
}

let attempts = 0;

/** Readers never see half a file, and success means that it survives a power loss. */
async function store(path: string, bytes: Buffer, signal: AbortSignal): Promise<void> {
  const firstCreated = await mkdir(dirname(path), { recursive: true, mode: 0o750 });
  // An attempt that outlived its deadline may still be writing, so each has a name of its own.
  const temporary = join(dirname(path), `.${basename(path)}.${attempts++ % 16}.tmp`);
  try {
    await writeAndSync(temporary, 'w', bytes);
    signal.throwIfAborted();
    await rename(temporary, path);
  } catch (error) {
    await rm(temporary, { force: true });
    throw error;
  }
  for (let changed = path; changed.length >= (firstCreated ?? path).length; changed = dirname(changed)) {
    await writeAndSync(dirname(changed), 'r');
  }
}

function pathOfUrl(url: string): string | undefined {
  try {
    return /^file:\//i.test(url) ? fileURLToPath(url) : undefined;
  } catch {
    // As with file://out/x, where "out" is a host.
    return undefined;
  }
}

export const fileOutput = defineOutput({
  type: 'file',
  description: 'Writes gzip files to a directory, laid out as they would be in a bucket.',
  options: { path: localPath().describe('The directory; it is created if missing.'), ...layoutOptions },
  fromTarget(target) {
    // A mistyped URL, such as s3:/logs, must not become a directory.
    const path = /^[a-z][a-z0-9+.-]*:/i.test(target) ? pathOfUrl(target) : localPath().parse(target);
    return path === undefined ? undefined : { path: resolve(path) };
  },
  create(options) {
    const layout = objectLayout(options);
    const directory = resolve(options.path);
    return {
      encoding: layout.encoding,
      ordered: false,
      directory,
      async write(chunk, signal) {
        try {
          await store(join(directory, layout.keyOf(chunk)), chunk.gzip, signal);
        } catch (error) {
          if (errorCode(error) === 'ENAMETOOLONG') throw new RefusedError(errorMessage(error));
          throw new RetryableError(errorMessage(error), `Check that ${directory} is writable and has space`);
        }
      },
      close() {},
    };
  },
});
