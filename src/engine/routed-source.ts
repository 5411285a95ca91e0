import type { Filter } from '../api/filter.ts';
import type { Cursor, Position, Receipt, Source } from '../api/input.ts';
import type { Lane } from '../buffer/lane.ts';
import { errorMessage } from '../errors.ts';
import type { RecordBatch } from '../records/batch.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { Checkpoint, Positions } from '../storage/checkpoint.ts';
import type { Counters } from '../telemetry/counters.ts';
import type { Log } from '../telemetry/log.ts';
import type { Receipts } from './receipts.ts';

export interface Route {
  readonly output: string;
  readonly lane: Lane;
}

/** An open cursor, or a forgotten one whose last positions are not committed yet. */
export interface CursorState {
  open: boolean;
  lastWritten: Position | undefined;
}

export interface SourceServices {
  readonly checkpoint: Checkpoint;
  readonly counters: Counters;
  readonly log: Log;
  readonly cursors: Map<string, CursorState>;
  readonly receipts: Receipts;
}

function further(a: Position | undefined, b: Position | undefined): Position | undefined {
  return (a?.progress ?? -1) >= (b?.progress ?? -1) ? a : b;
}

function distinctOldestFirst(positions: readonly (Position | undefined)[]): (Position | undefined)[] {
  const byProgress = new Map(positions.map((position) => [position?.progress ?? -1, position]));
  return [...byProgress].sort(([a], [b]) => a - b).map(([, position]) => position);
}

/** Carries one source's batches through the filters that match it and into each output that does. */
export class RoutedSource implements Source {
  readonly identity: SourceIdentity;
  private readonly filters: readonly Filter[];
  private readonly routes: readonly Route[];
  private readonly services: SourceServices;

  constructor(
    identity: SourceIdentity,
    filters: readonly Filter[],
    routes: Route[],
    services: SourceServices,
  ) {
    this.identity = identity;
    this.filters = filters;
    this.routes = routes;
    this.services = services;
    for (const { lane } of routes) lane.users++;
  }

  get paused(): boolean {
    return this.routes.some(({ lane }) => lane.paused);
  }

  openCursor<P extends Position>(key: string): Cursor<P> | undefined {
    const { cursors, checkpoint } = this.services;
    const earlier = cursors.get(key);
    if (earlier?.open) return undefined;
    const stored = checkpoint.positionsByOutput(key);
    const starts = this.routes.map(({ output }) => further(earlier?.lastWritten, stored.get(output)));
    const state: CursorState = { open: true, lastWritten: earlier?.lastWritten };
    cursors.set(key, state);
    return {
      saved: (starts.length > 0 ? distinctOldestFirst(starts) : [undefined]) as (P | undefined)[],
      write: (batch, position) => {
        state.lastWritten = position;
        const behind = this.routes.filter((_, index) => position.progress > (starts[index]?.progress ?? -1));
        this.write(
          batch,
          behind.map((route) => ({ ...route, positions: { [key]: position } })),
        );
      },
      forget: () => this.forget(key, state),
    };
  }

  async receive(
    batch: RecordBatch,
    { receipt, senderWaits }: { receipt?: Receipt; senderWaits: boolean },
  ): Promise<void> {
    const lacking = this.routes.flatMap((route) => {
      const positions = receipt ? this.services.receipts.admit(this.identity, route.output, receipt) : {};
      return positions ? [{ ...route, positions }] : [];
    });
    if (lacking.length < this.routes.length) this.countAnomaly('resent', batch.count);
    this.write(batch, lacking);
    // An output that already had the records may not have synced them yet.
    await Promise.all(this.routes.map(({ lane }) => lane.secure(senderWaits)));
  }

  countAnomaly(reason: string, count = 1): void {
    this.services.counters.add('anomalies', { source: this.identity.tag, reason }, count);
  }

  countSkippedBytes(reason: string, bytes: number): void {
    this.services.counters.add('bytes_skipped', { source: this.identity.tag, reason }, bytes);
  }

  flush(): void {
    for (const { lane } of this.routes) lane.flush();
  }

  close(): void {
    for (const { lane } of this.routes) lane.users--;
    this.flush();
  }

  private write(batch: RecordBatch, routes: readonly (Route & { positions: Positions })[]): void {
    const { counters, log } = this.services;
    const { tag } = this.identity;
    const recordsRead = batch.count;
    counters.add('records_read', {}, recordsRead);
    if (this.routes.length === 0 && recordsRead > 0) {
      counters.add('records_dropped', { output: '', source: tag, reason: 'no_output' }, recordsRead);
      log.warn(`no output matches the tag ${tag}; its records are not shipped`, 'no_output');
      return;
    }
    for (const filter of this.filters) {
      try {
        filter.apply(batch, this.identity);
      } catch (error) {
        this.countAnomaly('filter_error');
        log.error(
          `a filter failed on ${tag}, whose records pass unfiltered: ${errorMessage(error)}`,
          'filter',
        );
      }
    }
    for (const { output, lane, positions } of routes) {
      counters.add('records_routed', { output }, recordsRead);
      counters.add('records_filtered', { output }, recordsRead - batch.count);
      lane.write(batch, positions);
    }
  }

  /** All outputs lose the position in one checkpoint; otherwise one could start again from nothing. */
  private forget(key: string, state: CursorState): void {
    const { cursors, checkpoint } = this.services;
    state.open = false;
    let outstanding = this.routes.length + 1;
    const committed = (): void => {
      if (--outstanding > 0 || cursors.get(key) !== state) return;
      cursors.delete(key);
      checkpoint.forget(key);
    };
    for (const { lane } of this.routes) lane.whenCommitted(committed);
    committed();
  }
}
