import { Random } from '../../test/support/random.ts';
import { runAtPace } from '../pace.ts';
import { Container } from './container.ts';
import { StreamScript, type ContainerScript } from './stream-script.ts';

export interface FleetOptions {
  root: string;
  seed: number;
  containerCount: number;
  linesPerSecond: number;
  durationSeconds: number;
}

const TICK_MS = 20;
/** The first container writes a third of all lines and never ends, so it rotates by size. */
const BUSY_CONTAINER_ODDS = 3;
const CHURN_INTERVAL_MS = 1500;
const RESTART_ODDS = 4;

/** A node's containers: they log, rotate, restart, and give way to new pods. */
export class Fleet {
  /** Of every container that has ever run, by source index. */
  readonly scripts: ContainerScript[] = [];
  lineCount = 0;
  private readonly options: FleetOptions;
  private readonly random: Random;
  private readonly everyContainer: Container[] = [];
  private readonly running: Container[];
  /** Oldest first. */
  private readonly exited: { container: Container; exitTimeMs: number }[] = [];
  private nextChurnMs = performance.now() + CHURN_INTERVAL_MS;
  private restartCount = 0;
  private removedPodCount = 0;

  constructor(options: FleetOptions) {
    this.options = options;
    this.random = new Random(options.seed);
    this.running = Array.from({ length: options.containerCount }, () => this.startPod());
  }

  /** `deletableBeforeMs` gives the time before which everything written may be deleted without excusing a loss. */
  async run(deletableBeforeMs: () => number, afterTick: () => void): Promise<void> {
    const { linesPerSecond: perSecond, durationSeconds } = this.options;
    const onTick = (): void => {
      this.tick(deletableBeforeMs());
      afterTick();
    };
    await runAtPace({ perSecond, durationSeconds, tickMs: TICK_MS, onTick }, () => {
      const isBusy = this.random.below(BUSY_CONTAINER_ODDS) === 0;
      (isBusy ? this.running[0]! : this.random.pick(this.running)).logLine();
      this.lineCount++;
    });
    for (const container of this.running) container.exit();
  }

  /** Two rotations leave the file that the agent was reading gzipped, under another name and inode. */
  rotateOneTwice(): void {
    this.random.pick(this.running).rotateEarly(2);
  }

  eventCounts(): Record<string, number> {
    const total = (countOf: (container: Container) => number): number =>
      this.everyContainer.reduce((sum, container) => sum + countOf(container), 0);
    return {
      'lines in several pieces': total((container) => container.multiPieceLineCount),
      rotations: total((container) => container.rotationCount),
      'container restarts': this.restartCount,
      'pods started': this.everyContainer.length,
      'pods deleted': this.removedPodCount,
    };
  }

  private tick(deletableBeforeMs: number): void {
    for (const container of this.running) container.tick(deletableBeforeMs);
    while (this.exited[0] !== undefined && this.exited[0].exitTimeMs < deletableBeforeMs) {
      this.exited.shift()!.container.removePod();
      this.removedPodCount++;
    }
    if (performance.now() >= this.nextChurnMs && this.running.length > 1) {
      this.nextChurnMs = performance.now() + CHURN_INTERVAL_MS;
      this.restartOrReplace(1 + this.random.below(this.running.length - 1));
    }
  }

  private restartOrReplace(slot: number): void {
    const container = this.running[slot]!;
    if (this.random.below(RESTART_ODDS) === 0) {
      container.restart();
      this.restartCount++;
    } else {
      container.exit();
      this.exited.push({ container, exitTimeMs: performance.now() });
      this.running[slot] = this.startPod();
    }
  }

  private startPod(): Container {
    const { root, seed } = this.options;
    const sourceIndex = this.scripts.length;
    const script = {
      stdout: new StreamScript(seed, sourceIndex, 'stdout'),
      stderr: new StreamScript(seed, sourceIndex, 'stderr'),
    };
    const container = new Container(root, sourceIndex, script, this.random);
    this.scripts.push(script);
    this.everyContainer.push(container);
    return container;
  }
}
