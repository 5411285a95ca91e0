import type { Agent } from './agents/agent.ts';
import { tailrace } from './agents/tailrace.ts';
import { medianFigures } from './metrics.ts';
import type { Outcome, ScenarioResult } from './report.ts';
import type { Measurement, Scenario } from './scenarios/scenario.ts';
import { ScratchDirectory } from './scratch-directory.ts';

export interface RunOptions {
  seed: number;
  scale: number;
  repeat: number;
}

export async function runScenario(
  scenario: Scenario,
  peer: Agent | undefined,
  { seed, scale, repeat }: RunOptions,
): Promise<ScenarioResult> {
  console.error(`${scenario.name}: ${scenario.description}`);
  const agents = peer === undefined || scenario.isScaleTest ? [tailrace] : [tailrace, peer];
  const runsByAgent = agents.map((): (Measurement | Error)[] => []);
  const scratch = new ScratchDirectory('tailrace-bench-');
  const measure = scenario.work({
    seed,
    scale,
    directory: scratch.path,
    startDestination: scenario.startDestination,
  });

  // The agents take turns, so that a slow spell of the machine falls on both.
  for (let round = 1; round <= repeat; round++) {
    for (const [index, agent] of agents.entries()) {
      console.error(`  ${agent.name}, run ${round} of ${repeat}`);
      const run = await measure(agent).catch((error: Error) => error);
      if (run instanceof Error) console.error(`  FAILED: ${run.message}`);
      runsByAgent[index]!.push(run);
    }
  }
  scratch.remove();
  const [ours, peers] = runsByAgent.map(summarise);
  return { scenario, ours, peers };
}

/** The first failure if there is one, else the median figures with the first run's timeline. */
function summarise(runs: (Measurement | Error)[]): Outcome {
  const measurements: Measurement[] = [];
  for (const run of runs) {
    if (run instanceof Error) return run;
    measurements.push(run);
  }
  return { ...measurements[0]!, figures: medianFigures(measurements.map(({ figures }) => figures)) };
}
