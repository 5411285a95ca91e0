import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { frameLine, type LogFormat, type Stream } from './framing.ts';

export interface ContainerIdentity {
  namespace: string;
  pod: string;
  uid: string;
  container: string;
}

export interface LogWriterOptions extends ContainerIdentity {
  /** The directory that stands for /var/log/pods. */
  root: string;
  format?: LogFormat;
  /** The kubelet's containerLogMaxSize; 10 MiB by default. */
  maxFileBytes?: number;
  /** The kubelet's containerLogMaxFiles, which counts the live file; 5 by default. */
  maxFiles?: number;
}

export const KUBELET_MAX_FILES = 5;

export function containerLogPath(root: string, identity: ContainerIdentity, restartCount = 0): string {
  const { namespace, pod, uid, container } = identity;
  return join(root, `${namespace}_${pod}_${uid}`, container, `${restartCount}.log`);
}

/** Plays the container runtime, which writes one container's log, and the kubelet, which rotates it. */
export class ContainerLogWriter {
  private readonly options: LogWriterOptions;
  private restartCount = 0;
  private descriptor: number | undefined;
  private fileBytes = 0;
  private lastRotationSeconds = 0;

  constructor(options: LogWriterOptions) {
    this.options = options;
    fs.mkdirSync(dirname(this.path), { recursive: true });
    this.reopen();
  }

  /** The live file. */
  get path(): string {
    return containerLogPath(this.options.root, this.options, this.restartCount);
  }

  get isFull(): boolean {
    return this.fileBytes >= (this.options.maxFileBytes ?? 10 * 2 ** 20);
  }

  /** Frames one application line and appends it in a single write. */
  writeLine(line: string, stream: Stream = 'stdout', timeMs?: number): void {
    this.writeBytes(frameLine(line, { format: this.options.format, stream, timeMs }));
  }

  /** Appends bytes as they are: lines framed beforehand, single pieces or torn writes. */
  writeBytes(bytes: Uint8Array): void {
    if (this.descriptor === undefined) throw new Error(`${this.path} is closed`);
    fs.writeFileSync(this.descriptor, bytes);
    this.fileBytes += bytes.length;
  }

  /** The kubelet's periodic check. Writing never rotates by itself, so busy files outgrow the limit. */
  rotateIfFull(): boolean {
    const { isFull } = this;
    if (isFull) this.rotate();
    return isFull;
  }

  /** Rotates whatever the size, and returns the path that the live file was given. */
  rotate(): string {
    const rotatedPath = this.beginRotation();
    this.reopen();
    return rotatedPath;
  }

  /** The kubelet's half of a rotation. Until `reopen`, the live name is missing and writes follow the file. */
  beginRotation(): string {
    const generations = this.rotatedPaths();
    // Two of the allowed files are the one being renamed and its successor.
    const excessCount = Math.max(
      0,
      generations.length - Math.max(0, (this.options.maxFiles ?? KUBELET_MAX_FILES) - 2),
    );
    for (const path of generations.splice(0, excessCount)) fs.unlinkSync(path);
    for (const path of generations) if (!path.endsWith('.gz')) compress(path);

    // Names have whole seconds and must sort by age, even when a test rotates faster than a kubelet would.
    this.lastRotationSeconds = Math.max(Math.floor(Date.now() / 1000), this.lastRotationSeconds + 1);
    const rotatedPath = `${this.path}.${rotationSuffix(this.lastRotationSeconds)}`;
    fs.renameSync(this.path, rotatedPath);
    return rotatedPath;
  }

  /** The runtime's half of a rotation. */
  reopen(): void {
    this.close();
    this.descriptor = fs.openSync(this.path, 'a', 0o640);
    this.fileBytes = fs.fstatSync(this.descriptor).size;
  }

  /** Restarts the container, which moves on to the next `<n>.log`. */
  restart(): void {
    this.restartCount++;
    this.reopen();
  }

  /** The live file's rotated generations, oldest first. */
  rotatedPaths(): string[] {
    const directory = dirname(this.path);
    const prefix = `${basename(this.path)}.`;
    const names = fs.readdirSync(directory).filter((name) => name.startsWith(prefix));
    return names.sort().map((name) => join(directory, name));
  }

  close(): void {
    if (this.descriptor !== undefined) fs.closeSync(this.descriptor);
    this.descriptor = undefined;
  }

  /** Deletes the pod's directory, with every container in it, as the kubelet's garbage collection does. */
  removePod(): void {
    this.close();
    fs.rmSync(dirname(dirname(this.path)), { recursive: true, force: true });
  }
}

function compress(path: string): void {
  // The fastest level: the writer shares its CPU with the agent that it feeds.
  fs.writeFileSync(`${path}.tmp`, gzipSync(fs.readFileSync(path), { level: 1 }));
  fs.renameSync(`${path}.tmp`, `${path}.gz`);
  fs.unlinkSync(path);
}

/** YYYYMMDD-hhmmss */
function rotationSuffix(epochSeconds: number): string {
  return new Date(epochSeconds * 1000).toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-');
}
