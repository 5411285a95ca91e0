import { join } from 'node:path';
import type { Filter } from '../api/filter.ts';
import type { Input, InputContext, InputStatus, Position, Source } from '../api/input.ts';
import { BlockWorkspace } from '../buffer/block-builder.ts';
import { sumOf } from '../buffer/block.ts';
import { LostWriteError } from '../buffer/chunk-store.ts';
import { AREAS, chunkDirectory } from '../buffer/layout.ts';
import type { BufferServices } from '../buffer/output-buffer.ts';
import type { Config } from '../config/schema.ts';
import { errorCode, errorMessage, UserError } from '../errors.ts';
import type { SourceIdentity } from '../records/identity.ts';
import { Checkpoint } from '../storage/checkpoint.ts';
import { realDisk, type Disk } from '../storage/disk.ts';
import { Counters } from '../telemetry/counters.ts';
import type { Log } from '../telemetry/log.ts';
import { Destination, type DestinationStatus } from './destination.ts';
import { Receipts } from './receipts.ts';
import { RoutedSource, type SourceServices } from './routed-source.ts';
import { tagMatches } from './tag-match.ts';

const HOUSEKEEPING_MS = 5000;

export interface PipelineEnvironment {
  readonly log: Log;
  readonly once: boolean;
  readonly disk?: Disk;
}

export interface PipelineStatus extends InputStatus {
  outputs: DestinationStatus[];
}

/** Connects inputs, filters and outputs, and takes them through start-up and shutdown. */
export class Pipeline {
  readonly counters = new Counters();

  private readonly config: Config;
  private readonly environment: PipelineEnvironment;
  private readonly services: BufferServices & SourceServices;
  private readonly inputs: Input[] = [];
  private readonly filters: { match: string; filter: Filter }[] = [];
  private readonly destinations: Destination[] = [];
  private state: 'starting' | 'reading' | 'draining' | 'ended' = 'starting';
  private stopRequested = false;
  private graceTimer: NodeJS.Timeout | undefined;
  private progressCheck: NodeJS.Immediate | undefined;
  private end: (failure?: unknown) => void = () => {};

  constructor(config: Config, environment: PipelineEnvironment) {
    const { log, disk = realDisk } = environment;
    const onDiskError = (error: unknown): void => this.diskFailed(error);
    this.config = config;
    this.environment = environment;
    const checkpoint = new Checkpoint(disk, config.dataDirectory, log, onDiskError);
    this.services = {
      log,
      disk,
      onDiskError,
      dataDirectory: config.dataDirectory,
      counters: this.counters,
      checkpoint,
      receipts: new Receipts(checkpoint),
      workspace: new BlockWorkspace(),
      cursors: new Map(),
    };
  }

  /**
   * Runs until stopped or, with `once`, until all is read. Resolves to whether the buffers are empty.
   * Rejects with an `OutputClosedError` if an output can never continue.
   */
  async run(): Promise<boolean> {
    const ended = new Promise<unknown>((resolve) => (this.end = resolve));
    let housekeeping: NodeJS.Timeout | undefined;
    try {
      await this.assemble();
      housekeeping = setInterval(() => this.keepHouse(), HOUSEKEEPING_MS);
      for (const { dispatcher } of this.destinations) dispatcher.start();
      this.state = 'reading';
      const reading = this.stopRequested ? [] : this.inputs.map((input) => input.run());
      Promise.all(reading).then(() => this.drain(), this.end);
      const failure = await ended;
      if (failure) throw failure;
      return this.destinations.every((destination) => destination.empty);
    } finally {
      this.state = 'ended';
      clearInterval(housekeeping);
      clearTimeout(this.graceTimer);
      clearImmediate(this.progressCheck);
      for (const input of this.inputs) input.stop();
      await Promise.all(this.destinations.map((destination) => destination.stop()));
      await this.services.checkpoint.close();
    }
  }

  /** Stops reading and delivers what it can within the grace period. A second call may shorten that. */
  stop(graceMs = this.config.shutdownGraceMs): void {
    if (this.state === 'ended') return;
    this.stopRequested = true;
    clearTimeout(this.graceTimer);
    this.graceTimer = setTimeout(() => this.end(), graceMs);
    for (const input of this.inputs) input.stop();
    for (const { dispatcher } of this.destinations) dispatcher.hurry();
  }

  status(): PipelineStatus {
    const inputs = this.inputs.map((input) => input.status());
    return {
      lagBytes: sumOf(inputs, (input) => input.lagBytes),
      heldBytes: sumOf(inputs, (input) => input.heldBytes),
      problems: inputs.flatMap((input) => input.problems),
      outputs: this.destinations.map((destination) => destination.status()),
    };
  }

  private async assemble(): Promise<void> {
    const { config, services } = this;
    for (const outputConfig of config.outputs) {
      const log = services.log.child({ output: outputConfig.name });
      const output = await outputConfig.plugin.create(outputConfig.options, { log });
      const events = { progressed: () => this.progressed(), closed: this.end };
      this.destinations.push(new Destination(outputConfig, output, services, log, events));
    }
    try {
      for (const { buffer } of this.destinations) await buffer.recover();
    } catch (error) {
      throw new UserError(`cannot recover the buffer in ${config.dataDirectory}: ${errorMessage(error)}`);
    }
    await services.checkpoint.open();
    this.warnOfOrphanedChunks();
    for (const { plugin, options } of config.filters) {
      this.filters.push({ match: options.match, filter: await plugin.create(options) });
    }
    for (const { plugin, options } of config.inputs) {
      this.inputs.push(await plugin.create(options, this.inputContext(plugin.type)));
    }
  }

  private warnOfOrphanedChunks(): void {
    const { disk, dataDirectory, log } = this.services;
    for (const name of disk.list(join(dataDirectory, AREAS.waiting))) {
      if (this.config.outputs.some((output) => output.name === name)) continue;
      if (disk.list(chunkDirectory(dataDirectory, 'waiting', name)).length === 0) continue;
      log.warn(
        `chunks wait for an output named "${name}", which is not configured. Give an output that name`,
      );
    }
  }

  private inputContext(type: string): InputContext {
    const { checkpoint, log, dataDirectory } = this.services;
    return {
      log: log.child({ input: type }),
      once: this.environment.once,
      ownDirectories: [dataDirectory, ...this.destinations.flatMap(({ output }) => output.directory ?? [])],
      openSource: (identity) => this.openSource(identity),
      countRejection: (reason) => this.counters.add('rejections', { reason }),
      firstUseMs: (key) => checkpoint.firstUseMs(key),
      savedPositions: <P extends Position>(keyPrefix: string) =>
        checkpoint.newestPositions(keyPrefix) as Map<string, P>,
    };
  }

  private openSource(identity: SourceIdentity): Source {
    const filters = this.filters
      .filter(({ match }) => tagMatches(match, identity.tag))
      .map(({ filter }) => filter);
    const routes = this.destinations
      .filter(({ config }) => tagMatches(config.options.match, identity.tag))
      .map(({ config, buffer }) => ({ output: config.name, lane: buffer.laneFor(identity) }));
    return new RoutedSource(identity, filters, routes, this.services);
  }

  private drain(): void {
    if (this.state !== 'reading') return;
    this.state = 'draining';
    for (const destination of this.destinations) destination.flush();
    this.progressed();
  }

  /** Deferred, so that many chunks ending together cost one check and no input is re-entered. */
  private progressed(): void {
    this.progressCheck ??= setImmediate(() => {
      this.progressCheck = undefined;
      if (this.state === 'reading') for (const input of this.inputs) input.resume();
      if (this.state === 'draining' && this.destinations.every((destination) => destination.empty))
        this.end();
    });
  }

  private keepHouse(): void {
    this.services.receipts.expire();
    for (const { buffer } of this.destinations) buffer.adoptReplayed().catch(this.services.onDiskError);
  }

  private buffersWereDeleted(): boolean {
    const { disk, dataDirectory } = this.services;
    const present = disk.list(join(dataDirectory, AREAS.waiting));
    return this.state !== 'starting' && this.config.outputs.some(({ name }) => !present.includes(name));
  }

  private diskFailed(error: unknown): void {
    this.counters.add('disk_errors', {});
    // Making the folders again would not bring back the lock, or the chunks that positions count on.
    if ((error instanceof LostWriteError || errorCode(error) === 'ENOENT') && this.buffersWereDeleted()) {
      const cause = `data_dir ${this.config.dataDirectory}, or a buffer in it, was deleted while in use`;
      this.end(new UserError(`${cause}. Start the agent again; some records may repeat or be missing.`));
      return;
    }
    if (error instanceof LostWriteError) {
      this.end(new UserError(`${error.message}. Check the disk; a restart reads those records again.`));
      return;
    }
    const message = `cannot write to data_dir, so reading pauses until it works again: ${errorMessage(error)}`;
    this.services.log.error(message, 'disk');
  }
}
