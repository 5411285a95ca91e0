import { basename, dirname, join } from 'node:path';
import { errorCode, errorMessage } from 'tailrace/plugin';
import type { Directories, Listing } from './directories.ts';
import { statusOfPath, type FileStatus } from './file-status.ts';
import { isFileOf, type Generation, type Mark } from './generation.ts';
import { HEAD_BYTES, LogFile, type Fingerprint } from './log-file.ts';
import { finishedGenerations, oldestFirst } from './rotation-names.ts';

/** Compressors may round a file's time down to whole seconds. */
const MTIME_SLACK_MS = 2000;
const MAX_COPY_TIME_MS = 60_000;

/** A rotation was under way; the survey must be taken again. */
export class UnsettledError extends Error {}

export class Candidate {
  readonly path: string;
  readonly status: FileStatus;
  readonly live: boolean;
  /** Why a rotated file cannot be opened. */
  problem: string | undefined;
  private file: LogFile | undefined;

  constructor(path: string, status: FileStatus, live: boolean) {
    this.path = path;
    this.status = status;
    this.live = live;
    if (/\.(bz2|xz|zst|lz4|zip)$/.test(path)) this.problem = 'gzip is the only compression that can be read';
    if (live && this.problem) throw new Error(this.problem);
  }

  open(): LogFile | undefined {
    if (this.problem) return undefined;
    try {
      this.file ??= new LogFile(this.path);
    } catch (error) {
      if (errorCode(error) === 'ENOENT') throw new UnsettledError();
      if (this.live || errorCode(error) !== 'EACCES') throw error;
      this.problem = errorMessage(error);
      return undefined;
    }
    if (this.file.status.inode !== this.status.inode) throw new UnsettledError();
    return this.file;
  }

  /** Hands the open file to the caller, who must close it. */
  take(): LogFile {
    const file = this.file!;
    this.file = undefined;
    return file;
  }

  close(): void {
    this.file?.close();
    this.file = undefined;
  }
}

function listCandidates(listing: Listing, livePath: string, withNumbered: boolean): Candidate[] {
  const rotated = finishedGenerations(listing.rotatedNamesOf(basename(livePath), withNumbered)).flatMap(
    (name) => {
      const path = join(listing.directory, name.name);
      const status = statusOfPath(path);
      return status ? [{ name, mtimeMs: status.mtimeMs, candidate: new Candidate(path, status, false) }] : [];
    },
  );
  const candidates = oldestFirst(rotated).map(({ candidate }) => candidate);
  const live = statusOfPath(livePath);
  return live ? [...candidates, new Candidate(livePath, live, true)] : candidates;
}

/** The generations of one log that are on disk at one moment, oldest first, with the live file last. */
export class Survey {
  readonly listing: Listing;
  readonly candidates: Candidate[];
  private readonly strays: Candidate[] = [];

  constructor(directories: Directories, livePath: string, withNumbered: boolean) {
    const identify = (candidates: Candidate[]): string =>
      candidates.map(({ path, status }) => `${status.inode} ${path}`).join('\n');
    const before = listCandidates(directories.list(dirname(livePath)), livePath, withNumbered);
    this.listing = directories.list(dirname(livePath));
    this.candidates = listCandidates(this.listing, livePath, withNumbered);
    // A rename between two of the calls above could hide a generation, so two passes must agree.
    if (identify(before) !== identify(this.candidates)) throw new UnsettledError();
  }

  /** The file, among those given, that is the generation or a copy of it. */
  locate(generation: Generation, among: readonly Candidate[]): Candidate | undefined {
    const { file, mark } = generation;
    const sameInode = among.find(({ status }) => status.inode === mark.inode);
    // An open file keeps its inode from being reused, and unless it is deleted no copy has replaced it.
    if (file && (sameInode || !file.status.deleted)) return sameInode;
    const sameFile = sameInode?.status.birthtimeMs === mark.birthtimeMs;
    if (sameFile && sameInode.open()?.compare(mark) === 'same') return sameInode;
    const fingerprint = file && !file.archive ? file.fingerprintAt(file.status.size) : mark;
    const copy = findCopy(among, mark, fingerprint);
    if (!copy && !file && !generation.finished && among.some(isTooShortToTell)) throw new UnsettledError();
    return copy;
  }

  /** Whether rotating the marked generation can have made the file. A log that only begins alike fails this. */
  mayStemFrom(mark: Mark, candidate: Candidate): boolean {
    if (isFileOf(mark, candidate.status)) return true;
    if (candidate.path.endsWith('.gz')) return candidate.status.mtimeMs >= mark.mtimeMs - MTIME_SLACK_MS;
    // That leaves copytruncate, which keeps the live file, and whose copy is about as new as the last line.
    const slackMs = mark.offset >= HEAD_BYTES ? MAX_COPY_TIME_MS : 0;
    return (
      isFileOf(mark, this.candidates.at(-1)!.status) && candidate.status.birthtimeMs >= mark.mtimeMs - slackMs
    );
  }

  /** Finds a generation that was renamed to something that does not look rotated. */
  locateByInode(mark: Mark): Candidate | undefined {
    const path = this.listing.pathOfInode(mark.inode);
    const status = path === undefined ? undefined : statusOfPath(path);
    if (!status || this.candidates.some((candidate) => candidate.path === path)) return undefined;
    const stray = new Candidate(path!, status, false);
    this.strays.push(stray);
    return stray.open()?.compare(mark) === 'same' ? stray : undefined;
  }

  /** logrotate's copytruncate copies first; until it truncates, the copy's lines are in the live file too. */
  isCopyOfLive(candidate: Candidate): boolean {
    const live = this.candidates.at(-1)!;
    const { birthtimeMs, mtimeMs, size } = candidate.status;
    if (!live.live || candidate.live || birthtimeMs <= live.status.birthtimeMs) return false;
    if (Date.now() - Math.max(birthtimeMs, mtimeMs) > MAX_COPY_TIME_MS) return false;
    const file = candidate.open();
    return !!file && !file.archive && live.open()!.compare(file.fingerprintAt(size)) === 'same';
  }

  close(): void {
    for (const candidate of [...this.candidates, ...this.strays]) candidate.close();
  }
}

/** An archive that has only just been begun could turn out to be any generation. */
function isTooShortToTell(candidate: Candidate): boolean {
  const file = candidate.open();
  return !!file?.archive && file.head().length < HEAD_BYTES && file.beingCompressed;
}

/** Where several files fit, the oldest is chosen: a mistake then repeats lines instead of skipping them. */
function findCopy(among: readonly Candidate[], mark: Mark, fingerprint: Fingerprint): Candidate | undefined {
  const recent = among.filter(({ status }) => status.mtimeMs >= mark.mtimeMs - MTIME_SLACK_MS);
  let shorter: Candidate | undefined;
  for (const candidate of [...recent, ...among.filter((other) => !recent.includes(other))]) {
    const likeness = candidate.open()?.compare(fingerprint);
    if (likeness === 'same' && (!candidate.live || isDistinctive(mark, candidate))) return candidate;
    // Lines written between copytruncate's copy and its truncation may have been read, but are not in the copy.
    if (likeness === 'shorter' && !candidate.live && recent.includes(candidate)) shorter = candidate;
  }
  return shorter;
}

/** A few bytes without timestamps may simply have been written again, in a new file. */
function isDistinctive(mark: Mark, live: Candidate): boolean {
  const timestamped = mark.format === 'cri' || mark.format === 'docker';
  return timestamped || mark.offset >= HEAD_BYTES || live.status.mtimeMs === mark.mtimeMs;
}
