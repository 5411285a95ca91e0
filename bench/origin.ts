import type { JobInput } from './agents/agent.ts';
import type { Ledger } from './ledger.ts';

/** Where an agent's lines come from. */
export interface Origin {
  readonly input: JobInput;
  /** Every line that must arrive. */
  readonly ledger: Ledger;
  close(): void;
}

/** Consecutive lines of one source. */
export interface LineBatch {
  sourceIndex: number;
  lines: string[];
  /** Called once for each line, in order. */
  nextTimeMs: () => number;
}
