import fc from 'fast-check';
import { test } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { runScenario, scenarios } from './model.ts';
import { useFakeMonotonicClock } from './rig.ts';

// For a longer search: MODEL_SEED=7 MODEL_RUNS=20000 npx vitest run test/tail/model --testTimeout 0
const seed = Number(process.env.MODEL_SEED ?? 1);
const numRuns = Number(process.env.MODEL_RUNS ?? 150);

test.for(['cri', 'docker', 'plain'] as const)(
  'two outputs get a %s log exactly once through any writes, rotations and crashes',
  (format) => {
    useFakeMonotonicClock();
    const root = scratch();
    fc.assert(
      fc.property(
        scenarios.map((scenario) => ({ ...scenario, format })),
        (scenario) => runScenario(root, scenario),
      ),
      { seed, numRuns },
    );
  },
);
