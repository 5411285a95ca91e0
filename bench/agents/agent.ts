import type { LogFormat } from '../../test/support/framing.ts';
import type { DestinationAddress, Encoding } from '../destinations/destination.ts';
import type { AgentProcess } from './agent-process.ts';

export interface TailInput {
  type: 'tail';
  glob: string;
  format: LogFormat;
  isWrittenLineByLine: boolean;
}

export type JobInput = TailInput | { type: 'forward'; host: string; port: number };

/** The work to do, in terms that each agent turns into its own configuration. */
export interface Job {
  input: JobInput;
  destination: DestinationAddress;
  encoding: Encoding;
  /** How long an object may gather lines. Other destinations are sent to at each agent's usual pace. */
  flushIntervalSeconds: number;
  /** For the agent's configuration, own log and data. Starting again with the same one resumes. */
  stateDirectory: string;
}

export interface Agent {
  name: string;
  start(job: Job): AgentProcess;
  /** Undoes a difference that is the agent's convention, not damage, such as keeping Docker's newline. */
  applicationLineOf?(shipped: string, input: JobInput): string;
}
