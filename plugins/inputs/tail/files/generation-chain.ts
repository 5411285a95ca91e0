import { basename, dirname } from 'node:path';
import { errorCode } from 'tailrace/plugin';
import { requireDescriptor } from './descriptors.ts';
import type { Directories, Listing } from './directories.ts';
import { hasChanged, statusOfPath, type FileStatus } from './file-status.ts';
import { Generation, isFileOf, startMark, type Mark } from './generation.ts';
import { Candidate, Survey, UnsettledError } from './survey.ts';

/** The generation being read, and the one before it. */
export interface Place {
  readonly at: Mark;
  readonly previous?: Mark;
  /** The log has been seen to rotate to names like app.1.log. */
  readonly numbered?: true;
}

/** Which generation each inode belongs to, so that a file that gains a second name is not read twice. */
export type Claims = Map<FileStatus['inode'], Generation>;

export interface ChainHost {
  readonly directories: Directories;
  readonly claims: Claims;
  /** Whether a rotated file is to be read when the log has no position. */
  wantsFromStart(candidate: Candidate): boolean;
  /** For a log named like app.1.log: the chain of app.log, if that is followed. */
  namesake(): GenerationChain | undefined;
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
  /** Names like app.1.log count as rotations only once a generation has turned up under one. */
  numbered: true | undefined;

  private readonly livePath: string;
  private readonly host: ChainHost;
  private surveyedListing: Listing | undefined;
  private waitingForClaim = false;
  /** Its name has turned out to be one of another log's rotations, so it only finishes what it has begun. */
  private retired = false;
  /** When the log was known to be empty, if that is all that its position says. */
  private readonly emptyAtMs: number | undefined;

  constructor(livePath: string, host: ChainHost, place: Place | undefined) {
    this.livePath = livePath;
    this.host = host;
    this.numbered = place?.numbered;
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
    const { current, previous, numbered } = this;
    if (current && !current.empty) return { at: current.mark, previous: previous?.mark, numbered };
    return previous && { at: previous.mark, numbered };
  }

  /** Whether any generation is still on disk, so that the position must be kept. */
  get anythingOnDisk(): boolean {
    if (this.retired) return false;
    return (
      this.liveExists ||
      !!this.surveyedListing?.rotatedNamesOf(basename(this.livePath), !!this.numbered).length
    );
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

  /** Frees the descriptors but keeps the claims, so that no other log reads the same files again. */
  closeFiles(): void {
    for (const generation of this.known()) generation.detach();
  }

  close(): void {
    for (const generation of this.known()) this.release(generation);
  }

  private known(): Generation[] {
    return this.previous ? [this.previous, ...this.queue] : [...this.queue];
  }

  private survey(): void {
    this.unsettled = true;
    const surveys: Survey[] = [];
    const take = (livePath: string, withNumbered: boolean): Survey => {
      surveys.push(new Survey(this.host.directories, livePath, withNumbered));
      return surveys.at(-1)!;
    };
    try {
      if (!this.known().some(({ file }) => file)) requireDescriptor('new log');
      let survey = take(this.livePath, !!this.numbered);
      const live = survey.candidates.find((candidate) => candidate.live);
      this.noticeDeletions();
      if (!this.numbered && this.hasLeftUsualNames(survey)) {
        const wider = take(this.livePath, true);
        this.noticeDeletions();
        if (this.isUnderNumberedName(wider)) [this.numbered, survey] = [true, wider];
      }
      const namesake = isFileOf(this.queue.at(-1)?.mark, live?.status) ? undefined : this.polledNamesake();
      this.retired = !!namesake?.numbered;
      if (namesake?.numbered) this.keepUpWith(take(namesake.livePath, true));
      else if (namesake && live && this.isCopyOf(take(namesake.livePath, false), live))
        this.waitingForClaim = true;
      else this.extendFrom(survey);
      this.surveyedListing = survey.listing;
      this.liveExists = !!live;
      this.unsettled = false;
    } catch (error) {
      if (!(error instanceof UnsettledError)) throw error;
    } finally {
      for (const survey of surveys) survey.close();
    }
  }

  private hasLeftUsualNames(survey: Survey): boolean {
    if (survey.listing.numberedNamesOf(basename(this.livePath)).length === 0) return false;
    const newest = this.known().findLast((generation) => !generation.empty);
    return !!newest && !survey.locate(newest, survey.candidates);
  }

  private isUnderNumberedName(survey: Survey): boolean {
    const newest = this.known().findLast((generation) => !generation.empty)!;
    const among = survey.candidates.filter((candidate) => {
      const reader = this.host.claims.get(candidate.status.inode);
      const taken = reader !== newest && isFileOf(reader?.mark, candidate.status) && !reader!.empty;
      return !candidate.live && !taken && survey.mayStemFrom(newest.mark, candidate);
    });
    return !!survey.locate(newest, among);
  }

  /** app.log looks first, since a new file named app.1.log may be its own. */
  private polledNamesake(): GenerationChain | undefined {
    const namesake = this.host.namesake();
    try {
      namesake?.poll();
    } catch (error) {
      if (errorCode(error) === 'EMFILE') throw error;
      // It reports its own problem, which must not hold this log up.
      return namesake?.numbered && namesake;
    }
    if (namesake?.unsettled) throw new UnsettledError();
    return namesake;
  }

  /** Until copytruncate truncates, nothing else shows that the copy is a rotation. */
  private isCopyOf(namesake: Survey, { path, status }: Candidate): boolean {
    const copy = new Candidate(path, status, false);
    try {
      return this.known().length === 0 && namesake.candidates.length > 0 && namesake.isCopyOfLive(copy);
    } finally {
      copy.close();
    }
  }

  /** Finds the known generations among another log's rotations, and takes no new one. */
  private keepUpWith(survey: Survey): void {
    const found = this.locateKnown(survey);
    for (const generation of this.known())
      this.reconcile(generation, found.get(generation), survey.candidates);
    this.waitingForClaim = false;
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
