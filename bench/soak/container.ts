import { framePieces, type Stream } from '../../test/support/framing.ts';
import { ContainerLogWriter, KUBELET_MAX_FILES } from '../../test/support/log-writer.ts';
import type { Random } from '../../test/support/random.ts';
import { containerIdentity } from '../source-names.ts';
import type { ContainerScript } from './stream-script.ts';

const STDERR_ODDS = 4;
/** Long enough for kills and rotations to land inside a record, and far below the agent's patience. */
const MAX_PIECE_GAP_MS = 200;
const KUBELET_CHECK_INTERVAL_MS = 10_000;

/** A container that plays its script into a log file, and the kubelet's rotation of that file. */
export class Container {
  rotationCount = 0;
  multiPieceLineCount = 0;
  private readonly script: ContainerScript;
  private readonly random: Random;
  private readonly writer: ContainerLogWriter;
  private readonly heldPieces: Record<Stream, Buffer[]> = { stdout: [], stderr: [] };
  private unwritten: Buffer[] = [];
  private nextPieceMs = 0;
  private nextSizeCheckMs: number;
  private wantedRotationCount = 0;
  private isAwaitingReopen = false;
  /** When each of the live file's rotated generations got its last byte, oldest first. */
  private generationEndTimesMs: number[] = [];

  constructor(root: string, sourceIndex: number, script: ContainerScript, random: Random) {
    this.script = script;
    this.random = random;
    this.writer = new ContainerLogWriter({ root, ...containerIdentity(sourceIndex) });
    this.nextSizeCheckMs = performance.now() + random.between(0, KUBELET_CHECK_INTERVAL_MS);
  }

  /** Logs the next line of a stream that is not in the middle of one, so the two streams interleave. */
  logLine(): void {
    let stream: Stream = this.random.below(STDERR_ODDS) === 0 ? 'stderr' : 'stdout';
    if (this.heldPieces[stream].length > 0) stream = stream === 'stdout' ? 'stderr' : 'stdout';
    this.releasePieces(stream, Infinity);
    this.heldPieces[stream] = framePieces(this.script[stream].takeLine(), { stream });
    if (this.heldPieces[stream].length > 1) this.multiPieceLineCount++;
    this.releasePieces(stream, 1);
  }

  /** Asks for rotations whatever the file's size. */
  rotateEarly(count: number): void {
    this.wantedRotationCount = count;
  }

  /** Writes what was logged and takes the next step of any rotation. */
  tick(deletableBeforeMs: number): void {
    const nowMs = performance.now();
    if (nowMs >= this.nextPieceMs) {
      this.nextPieceMs = nowMs + this.random.between(0, MAX_PIECE_GAP_MS);
      this.releasePiecesOfBothStreams(1);
    }
    if (nowMs >= this.nextSizeCheckMs) {
      this.nextSizeCheckMs = nowMs + KUBELET_CHECK_INTERVAL_MS;
      if (this.writer.isFull) this.wantedRotationCount ||= 1;
    }
    this.write();
    if (this.wantedRotationCount > 0 && this.mayRotate(deletableBeforeMs)) {
      this.wantedRotationCount--;
      this.rotationCount++;
      this.writer.beginRotation();
      this.isAwaitingReopen = true;
    }
  }

  restart(): void {
    this.exit();
    this.writer.restart();
    this.generationEndTimesMs = [];
  }

  exit(): void {
    this.releasePiecesOfBothStreams(Infinity);
    this.write();
    this.writer.close();
  }

  removePod(): void {
    this.writer.removePod();
  }

  /** A rotation waits rather than delete a generation that the agent has had no chance to read. */
  private mayRotate(deletableBeforeMs: number): boolean {
    const doomedEndMs = this.generationEndTimesMs.at(1 - KUBELET_MAX_FILES);
    return doomedEndMs === undefined || doomedEndMs < deletableBeforeMs;
  }

  /** The reopen comes after the write, so that each rotation leaves some lines in the renamed file. */
  private write(): void {
    if (this.unwritten.length > 0) this.writer.writeBytes(Buffer.concat(this.unwritten));
    this.unwritten = [];
    if (this.isAwaitingReopen) {
      this.isAwaitingReopen = false;
      this.writer.reopen();
      this.generationEndTimesMs.push(performance.now());
    }
  }

  private releasePiecesOfBothStreams(count: number): void {
    this.releasePieces('stdout', count);
    this.releasePieces('stderr', count);
  }

  private releasePieces(stream: Stream, count: number): void {
    this.unwritten.push(...this.heldPieces[stream].splice(0, count));
  }
}
