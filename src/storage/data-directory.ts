import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode, errorMessage, UserError } from '../errors.ts';
import { realDisk } from './disk.ts';
import { FORMAT_VERSION } from './frame.ts';

const LOCK_ATTEMPTS = 4;
const FORMAT_MARKER = /^format-(\d+)$/;

export function checkFormat(directory: string): void {
  for (const name of realDisk.list(directory)) {
    const version = Number(FORMAT_MARKER.exec(name)?.[1] ?? 0);
    if (version > FORMAT_VERSION) {
      throw new UserError(
        `data_dir ${directory} holds format ${version}, and this release reads up to ${FORMAT_VERSION}. ` +
          'Run the newer release that wrote it, or choose another data_dir.',
      );
    }
  }
}

async function isListening(path: string): Promise<boolean> {
  const socket = net.connect(path);
  try {
    await once(socket, 'connect');
    return true;
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT'].includes(errorCode(error) ?? '');
  } finally {
    socket.destroy();
  }
}

/**
 * Each agent listens on a socket of its own, then looks for others. Unlike a process id in a file,
 * a socket dies with its process and means the same in every container that mounts the directory.
 */
async function tryLock(directory: string): Promise<net.Server | undefined> {
  const ownName = randomBytes(6).toString('hex');
  const server = net.createServer((socket) => socket.destroy()).unref();
  await once(server.listen(join(directory, ownName)), 'listening');
  for (const name of fs.readdirSync(directory)) {
    if (name === ownName) continue;
    if (await isListening(join(directory, name))) {
      server.close();
      return undefined;
    }
    realDisk.remove(join(directory, name));
  }
  return server;
}

async function lock(directory: string): Promise<() => void> {
  const lockDirectory = join(directory, 'lock');
  realDisk.makeDirectory(lockDirectory);
  // A socket's path is limited to about 100 bytes; on Linux a descriptor gives any directory a short one.
  const descriptor = fs.openSync(lockDirectory, 'r');
  const shortPath = process.platform === 'linux' ? `/proc/self/fd/${descriptor}` : lockDirectory;
  for (let attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    const server = await tryLock(shortPath);
    if (server) {
      return () => {
        server.close();
        fs.closeSync(descriptor);
      };
    }
    // Two agents that start together both back off; the jitter lets one through.
    await sleep(20 + Math.random() * 100);
  }
  fs.closeSync(descriptor);
  throw new UserError(
    `data_dir ${directory} is in use by another agent. Stop it, or choose another data_dir.`,
  );
}

/** Creates and locks the data directory. Returns the function that releases it. */
export async function claimDataDirectory(directory: string): Promise<() => void> {
  try {
    realDisk.makeDirectory(directory);
    checkFormat(directory);
    const release = await lock(directory);
    realDisk.write(join(directory, `format-${FORMAT_VERSION}`), Buffer.alloc(0), 0);
    // Its own name must survive a power loss too. A parent that we may not read was not made by us.
    await realDisk.sync(dirname(directory)).catch(() => {});
    return release;
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `cannot use data_dir ${directory}: ${errorMessage(error)}. Choose a directory that this user can write to.`,
    );
  }
}
