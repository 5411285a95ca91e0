import type { Agent } from '../agents/agent.ts';
import type { StartDestination } from '../destinations/destination.ts';
import type { Floor } from '../floors.ts';
import type { Figures } from '../metrics.ts';
import type { Timeline } from '../timeline.ts';

export interface WorkContext {
  seed: number;
  /** Multiplies the amount of work: lines, pods or seconds. */
  scale: number;
  /** Empty, and deleted after the scenario. */
  directory: string;
  startDestination: StartDestination;
}

export interface Measurement {
  figures: Figures;
  timeline: Timeline;
}

/** Runs one agent once. It fails unless every line arrives intact. */
export type Measure = (agent: Agent) => Promise<Measurement>;

/** Does the preparation that all runs share. */
export type Work = (context: WorkContext) => Measure;

export interface Scenario {
  name: string;
  description: string;
  work: Work;
  startDestination: StartDestination;
  floors: Floor[];
  /** Runs Tailrace alone, only on request, and reports its resources over time. */
  isScaleTest?: boolean;
}
