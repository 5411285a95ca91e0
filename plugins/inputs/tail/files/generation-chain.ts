import { basename, dirname } from 'node:path';
import type { Directories, Listing } from './directories.ts';
import { hasChanged, statusOfPath, type FileStatus } from './file-status.ts';
import { Generation, startMark, type Mark } from './generation.ts';
import { Survey, UnsettledError, type Candidate } from './survey.ts';

/** The generation being read, and the one before it. */
export interface Place {
  readonly at: Mark;
  readonly previous?: Mark;
}

/** Which generation each inode belongs to, so that a file that gains a second name is not read twice. */
export type Claims = Map<FileStatus['inode'], Generation>;

export interface ChainHost {
  readonly directories: Directories;
  readonly claims: Claims;
  /** Whether a rotated file is to be read when the log has no position. */
  wantsFromStart(candidate: Candidate): boolean;
  gap(cause: string, lost?: { reason: string; bytes: number }): void;
}

const GAP_CAUSES = {
  restart: 'the file that was being read has vanished or been replaced',
  truncated: 'the file was truncated, and no copy of it was found,',
  abandoned: 'a deleted file was closed to stay within max_held_size',
};

/**
 * Follows one log through its rotations. Each generation is opened as soon as it is seen, even while
 * reading is paused, because nothing waits for readers before deleting one.
 */
export class GenerationChain {
  /** Generations that are not finished, oldest first. */
  readonly queue: Generation[] = [];
  previous: Generation | undefined;
  /** The last survey failed or met a rotation, so there may be generations that are not in the queue. */
  unsettled = true;
  liveExists = false;

  private readonly livePath: string;
  private readonly host: ChainHost;
  private surveyedListing: Listing | undefined;
  private waitingForClaim = false;
  /** When the log was known to be empty, if that is all that its position says. */
  private readonly emptyAtMs: number | undefined;

  constructor(livePath: string, host: ChainHost, place: Place | undefined) {
    this.livePath = livePath;
    this.host = host;
    if (place?.previous) {
      this.previous = this.claim(new Generation(place.previous));
      this.previous.finished = true;
      // Container runtimes switch files in one step; other writers may have gone on with the old one.
      if (place.previous.format === 'plain') this.previous.missingSince = 'restart';
    }
    if (place?.at.headBytes === 0) {
      this.emptyAtMs = place.at.mtimeMs;
    } else if (place) {
      this.queue.push(this.claim(new Generation(place.at)));
      this.queue[0]!.missingSince = 'restart';
    }
  }

  get current(): Generation | undefined {
    return this.queue[0];
  }

  /** An empty successor does not count: until the writer reopens its log, it writes to the old file. */
  get hasSuccessor(): boolean {
    return this.queue.some((generation, index) => index > 0 && !generation.empty);
  }

  get place(): Place | undefined {
    const { current, previous } = this;
    if (current && !current.empty) return { at: current.mark, previous: previous?.mark };
    return previous && { at: previous.mark };
  }

  /** Whether any generation is still on disk, so that the position must be kept. */
  get anythingOnDisk(): boolean {
    return this.liveExists || !!this.surveyedListing?.rotatedNamesOf(basename(this.livePath)).length;
  }

  poll(): void {
    const live = statusOfPath(this.livePath);
    let suspicious = this.unsettled || this.waitingForClaim || !!live !== this.liveExists;
    for (const generation of this.known()) {
      const { file } = generation;
      if (!file) continue;
      const status = file.status.inode === live?.inode ? live : file.currentStatus();
      // An empty file has no content by which to notice a copytruncate, so any change to it counts.
      if (generation.empty && status === live) suspicious ||= hasChanged(file.status, live);
      else generation.observe(status);
    }
    suspicious ||= this.queue.some((generation) => generation.missingSince);
    if (!live || this.queue.at(-1)?.file?.status.inode !== live.inode) {
      suspicious ||= this.host.directories.list(dirname(this.livePath)) !== this.surveyedListing;
    }
    if (suspicious) this.survey();
  }

  /** Moves on from the current generation. A plain file stays open for lines that are written late. */
  advance(): void {
    const finished = this.queue.shift()!;
    finished.finished = true;
    if (finished.empty) return this.release(finished);
    if (finished.mark.format !== 'plain' || finished.file?.archive || !this.current) finished.detach();
    if (this.previous) this.release(this.previous);
    this.previous = finished;
  }

  close(): void {
    for (const generation of this.known()) this.release(generation);
  }

  private known(): Generation[] {
    return this.previous ? [this.previous, ...this.queue] : [...this.queue];
  }

  private survey(): void {
    this.unsettled = true;
    let survey: Survey | undefined;
    try {
      survey = new Survey(this.host.directories, this.livePath);
      this.noticeDeletions();
      this.extendFrom(survey);
      this.surveyedListing = survey.listing;
      this.liveExists = survey.candidates.at(-1)?.live ?? false;
      this.unsettled = false;
    } catch (error) {
      if (!(error instanceof UnsettledError)) throw error;
    } finally {
      survey?.close();
    }
  }

  /** Must follow the listing: the archive of a file that was deleted just before it would pass for a new generation. */
  private noticeDeletions(): void {
    for (const generation of this.known()) {
      const status = generation.file?.currentStatus();
      if (status?.deleted) generation.observe(status);
    }
  }

  /** Finds the newest known generation that is on disk, and each one whose file is missing. */
  private locateKnown(survey: Survey): Map<Generation, Candidate> {
    const found = new Map<Generation, Candidate>();
    let free = survey.candidates;
    for (const generation of this.known().toReversed()) {
      const anchored = free.length < survey.candidates.length;
      if (generation.empty || (anchored && !generation.missingSince)) continue;
      // Late lines are not worth inflating a finished generation at every start.
      const among = anchored && generation.finished ? free.filter(({ path }) => !path.endsWith('.gz')) : free;
      const candidate =
        survey.locate(generation, among) ??
        (generation.missingSince === 'restart' ? survey.locateByInode(generation.mark) : undefined);
      if (!candidate) continue;
      candidate.open();
      found.set(generation, candidate);
      free = free.filter((other) => other !== candidate);
    }
    return found;
  }

  private extendFrom(survey: Survey): void {
    const found = this.locateKnown(survey);
    const newestIndex = Math.max(
      -1,
      ...[...found.values()].map((candidate) => survey.candidates.indexOf(candidate)),
    );
    const newer = survey.candidates
      .slice(newestIndex + 1)
      .filter((candidate) => candidate.live || newestIndex >= 0 || this.isNewerByTime(candidate))
      .filter((candidate) => !survey.isCopyOfLive(candidate));
    for (const candidate of newer) candidate.open();

    // Every file is open by now, so a rotation can no longer leave this half done.
    for (const generation of this.known()) this.reconcile(generation, found.get(generation), newer);
    this.waitingForClaim = false;
    for (const candidate of newer) this.append(candidate);
  }

  private isNewerByTime(candidate: Candidate): boolean {
    const { mtimeMs } = candidate.status;
    const reference = this.known().findLast((generation) => !generation.empty);
    if (reference) return mtimeMs >= reference.mark.mtimeMs;
    return this.emptyAtMs === undefined ? this.host.wantsFromStart(candidate) : mtimeMs > this.emptyAtMs;
  }

  private reconcile(
    generation: Generation,
    candidate: Candidate | undefined,
    newer: readonly Candidate[],
  ): void {
    const { missingSince, mark } = generation;
    if (generation.empty) {
      // It is taken up afresh, since generations may have come between it and the one before.
      if (generation.file && !newer.some(({ status }) => status.inode === mark.inode)) return;
      this.queue.splice(this.queue.indexOf(generation), 1);
      this.release(generation);
    } else if (candidate?.live && generation.finished) {
      this.previous = undefined;
      generation.finished = false;
      this.queue.push(generation);
      this.attach(generation, candidate);
    } else if (candidate && (missingSince || (candidate.live && candidate.status.inode !== mark.inode))) {
      this.attach(generation, candidate);
    } else if (missingSince) {
      generation.detach();
      const lost = { reason: missingSince, bytes: generation.seenBytes - mark.offset };
      if (!generation.finished) this.host.gap(`${GAP_CAUSES[missingSince]} after byte ${mark.offset}`, lost);
    }
  }

  private append(candidate: Candidate): void {
    const file = candidate.open();
    if (!file) return this.host.gap(`${candidate.path} cannot be read: ${candidate.problem}`);
    const other = this.host.claims.get(file.status.inode);
    const sameFile =
      other?.mark.birthtimeMs === file.status.birthtimeMs &&
      !this.known().includes(other) &&
      file.compare(other.mark) === 'same';
    if (sameFile && !other.finished) {
      this.waitingForClaim ||= candidate.live;
      return;
    }
    if (sameFile) other.detach();
    const generation = new Generation(sameFile ? other.mark : startMark(file));
    this.attach(generation, candidate);
    this.queue.push(generation);
  }

  private attach(generation: Generation, candidate: Candidate): void {
    this.release(generation);
    generation.attach(candidate.take(), !candidate.live);
    this.claim(generation);
  }

  private claim(generation: Generation): Generation {
    this.host.claims.set(generation.mark.inode, generation);
    return generation;
  }

  private release(generation: Generation): void {
    generation.detach();
    if (this.host.claims.get(generation.mark.inode) === generation)
      this.host.claims.delete(generation.mark.inode);
  }
}
