import { RetryableError, type Refusal } from '../api/output.ts';
import { AcceptedRecords, PartlyDeliveredChunks } from './accepted-records.ts';

/** Consecutive records of one chunk, which a destination takes or refuses together. */
export interface PackedEntry {
  readonly firstRecord: number;
  readonly records: number;
  /** Everything that the destination counts against its limits. */
  readonly bytes: number;
}

export interface EntryFailure {
  readonly reason: string;
  /** Whether the entry is to be set aside rather than sent again. */
  readonly permanent: boolean;
}

/**
 * Makes one request, and resolves to the failures by position; an entry without one was accepted.
 * Entries may point into chunk memory, so it must copy what it needs before its first `await`.
 */
export type SendRequest<Entry> = (
  entries: readonly Entry[],
  signal: AbortSignal,
) => Promise<readonly (EntryFailure | undefined)[]>;

export interface PackerLimits {
  readonly requestEntries: number;
  readonly requestBytes: number;
  /** A larger entry is refused without being sent. */
  readonly entryBytes: number;
  readonly requestsInFlight: number;
  /** How many of one chunk's entries may await acceptance. It bounds memory, and 1 keeps them in order. */
  readonly openEntriesPerChunk: number;
  /** How long a request with room left waits for other chunks. */
  readonly lingerMs: number;
  /** The longest wait before a first resend. It doubles for each further one. */
  readonly resendBackoffMs: number;
}

/** After this many tries of an entry without progress on its chunk, the chunk makes way for others. */
const MAX_FRUITLESS_TRIES = 5;

/** One call of `write`. */
interface Write<Entry> {
  readonly unread: Iterator<Entry>;
  readonly accepted: AcceptedRecords;
  /** Entries to go into a request before any more are read. */
  readonly due: Parcel<Entry>[];
  readonly refusedRecords: number[];
  readonly resendTimers: Set<NodeJS.Timeout>;
  readonly end: (error?: unknown) => void;
  refusalReason?: string;
  /** Reported once no request is in flight, so that all that was accepted is known by then. */
  failure?: unknown;
  allRead: boolean;
  openEntries: number;
  acceptedEntries: number;
  requestsInFlight: number;
}

interface Parcel<Entry> {
  readonly entry: Entry;
  readonly write: Write<Entry>;
  fruitlessTries: number;
  acceptedEntriesAtLastTry: number;
}

interface Request<Entry> {
  readonly writes: Set<Write<Entry>>;
  readonly controller: AbortController;
}

/**
 * For destinations that take many entries in a request and answer for each. Fills requests across
 * concurrent writes, and sends again only what was not accepted, also when the engine retries a chunk.
 */
export class RequestPacker<Entry extends PackedEntry> {
  private readonly limits: PackerLimits;
  private readonly send: SendRequest<Entry>;
  private readonly partlyDelivered = new PartlyDeliveredChunks();
  /** In the order of their turns. */
  private readonly writes = new Set<Write<Entry>>();
  private readonly requests = new Set<Request<Entry>>();
  private next: Parcel<Entry>[] = [];
  private nextBytes = 0;
  private lingerTimer: NodeJS.Timeout | undefined;
  private lingered = false;

  constructor(limits: PackerLimits, send: SendRequest<Entry>) {
    this.limits = { ...limits, entryBytes: Math.min(limits.entryBytes, limits.requestBytes) };
    this.send = send;
  }

  /** Serves as an output's `write`. Entries are read as requests have room, and never after an abort. */
  write(chunkId: string, entries: Iterable<Entry>, signal: AbortSignal): Promise<Refusal | void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const onAbort = (): void => {
        write.end(signal.reason);
        // One signal's abort is often followed at once by the others', whose entries should then stay unsent.
        queueMicrotask(() => this.advance());
      };
      const write: Write<Entry> = {
        unread: entries[Symbol.iterator](),
        accepted: this.partlyDelivered.take(chunkId) ?? new AcceptedRecords(),
        due: [],
        refusedRecords: [],
        resendTimers: new Set(),
        allRead: false,
        openEntries: 0,
        acceptedEntries: 0,
        requestsInFlight: 0,
        end: (error) => {
          signal.removeEventListener('abort', onAbort);
          this.withdraw(write);
          const { accepted, refusedRecords, refusalReason: reason, requestsInFlight } = write;
          if (error === undefined) {
            resolve(reason === undefined ? undefined : { records: refusedRecords, reason });
            return;
          }
          // A request that goes on for other chunks may still add to what was accepted.
          if (accepted.ranges > 0 || requestsInFlight > 0) this.partlyDelivered.remember(chunkId, accepted);
          reject(error);
        },
      };
      signal.addEventListener('abort', onAbort);
      this.writes.add(write);
      this.advance();
    });
  }

  private advance(): void {
    while (this.requests.size < this.limits.requestsInFlight) {
      const full = this.fillNext();
      if (this.next.length === 0 || !(full || this.lingered)) break;
      void this.sendNext();
    }
    for (const write of this.writes) {
      const done = write.failure !== undefined || (write.allRead && write.openEntries === 0);
      if (done && write.requestsInFlight === 0) write.end(write.failure);
    }
    if (this.next.length === 0) return this.stopLingering();
    this.lingerTimer ??= setTimeout(() => {
      this.lingered = true;
      this.advance();
    }, this.limits.lingerMs);
  }

  /** Returns whether the next request is full. */
  private fillNext(): boolean {
    const { requestEntries, requestBytes } = this.limits;
    for (const write of this.writes) {
      while (write.failure === undefined) {
        const parcel = write.due.shift() ?? this.read(write);
        if (!parcel) break;
        const fits = this.nextBytes + parcel.entry.bytes <= requestBytes;
        if (fits) {
          this.next.push(parcel);
          this.nextBytes += parcel.entry.bytes;
        } else {
          write.due.unshift(parcel);
        }
        if (!fits || this.next.length === requestEntries) {
          this.writes.delete(write);
          this.writes.add(write);
          return true;
        }
      }
    }
    return false;
  }

  private read(write: Write<Entry>): Parcel<Entry> | undefined {
    const { entryBytes, openEntriesPerChunk } = this.limits;
    try {
      while (!write.allRead && write.openEntries < openEntriesPerChunk) {
        const step = write.unread.next();
        if (step.done) {
          write.allRead = true;
          break;
        }
        const entry = step.value;
        if (write.accepted.covers(entry.firstRecord, entry.records)) continue;
        if (entry.bytes <= entryBytes) {
          write.openEntries++;
          return { entry, write, fruitlessTries: 0, acceptedEntriesAtLastTry: 0 };
        }
        refuse(write, entry, `a record takes ${entry.bytes} bytes, and the limit is ${entryBytes}`);
      }
    } catch (error) {
      this.fail(write, error);
    }
    return undefined;
  }

  private async sendNext(): Promise<void> {
    const parcels = this.next;
    this.next = [];
    this.nextBytes = 0;
    this.stopLingering();
    const request: Request<Entry> = { writes: new Set(), controller: new AbortController() };
    for (const { write } of parcels) request.writes.add(write);
    for (const write of request.writes) write.requestsInFlight++;
    this.requests.add(request);
    try {
      const entries = parcels.map(({ entry }) => entry);
      // Within a promise, so that a `send` that throws at once does not re-enter `advance`.
      const failures = await new Promise<Awaited<ReturnType<SendRequest<Entry>>>>((resolve) =>
        resolve(this.send(entries, request.controller.signal)),
      );
      this.applyAnswer(parcels, failures);
    } catch (error) {
      for (const write of request.writes) this.fail(write, error);
    }
    for (const write of request.writes) write.requestsInFlight--;
    this.requests.delete(request);
    this.advance();
  }

  private applyAnswer(parcels: Parcel<Entry>[], failures: readonly (EntryFailure | undefined)[]): void {
    const resends = new Map<Write<Entry>, { parcels: Parcel<Entry>[]; reason: string }>();
    parcels.forEach((parcel, index) => {
      const { entry, write } = parcel;
      const failure = failures[index];
      if (failure && !failure.permanent) {
        if (!resends.has(write)) resends.set(write, { parcels: [], reason: failure.reason });
        resends.get(write)!.parcels.push(parcel);
        return;
      }
      write.openEntries--;
      if (failure) return refuse(write, entry, failure.reason);
      write.accepted.add(entry.firstRecord, entry.records);
      write.acceptedEntries++;
    });
    for (const [write, resend] of resends) this.resendLater(write, resend.parcels, resend.reason);
  }

  private resendLater(write: Write<Entry>, parcels: Parcel<Entry>[], reason: string): void {
    if (!this.writes.has(write)) return;
    let tries = 0;
    for (const parcel of parcels) {
      if (write.acceptedEntries > parcel.acceptedEntriesAtLastTry) parcel.fruitlessTries = 0;
      parcel.acceptedEntriesAtLastTry = write.acceptedEntries;
      tries = Math.max(tries, ++parcel.fruitlessTries);
    }
    if (tries >= MAX_FRUITLESS_TRIES) return this.fail(write, new RetryableError(reason));
    const waitMs = Math.random() * this.limits.resendBackoffMs * 2 ** (tries - 1);
    const timer = setTimeout(() => {
      write.resendTimers.delete(timer);
      write.due.push(...parcels);
      this.advance();
    }, waitMs);
    write.resendTimers.add(timer);
  }

  private fail(write: Write<Entry>, error: unknown): void {
    write.failure ??= error ?? new Error('the request failed');
    this.removeFromNext(write);
  }

  private withdraw(write: Write<Entry>): void {
    this.writes.delete(write);
    this.removeFromNext(write);
    for (const timer of write.resendTimers) clearTimeout(timer);
    for (const request of this.requests) {
      if ([...request.writes].some((other) => this.writes.has(other))) continue;
      // Its place is freed here, so that a `send` that ignores its signal cannot hold it for ever.
      this.requests.delete(request);
      request.controller.abort();
    }
  }

  private removeFromNext(write: Write<Entry>): void {
    this.next = this.next.filter((parcel) => parcel.write !== write);
    this.nextBytes = this.next.reduce((sum, { entry }) => sum + entry.bytes, 0);
  }

  private stopLingering(): void {
    clearTimeout(this.lingerTimer);
    this.lingerTimer = undefined;
    this.lingered = false;
  }
}

function refuse(write: Write<unknown>, { firstRecord, records }: PackedEntry, reason: string): void {
  write.refusalReason ??= reason;
  for (let index = 0; index < records; index++) write.refusedRecords.push(firstRecord + index);
}
