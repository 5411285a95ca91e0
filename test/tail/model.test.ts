import fc from 'fast-check';
import { test } from 'vitest';
import { scratch } from '../support/scratch.ts';
import { runScenario, scenarios, type Scenario } from './model.ts';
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

const PIECE = ['write', false, false, 0, 0] as const;

// prettier-ignore
const REGRESSIONS: [string, Partial<Scenario>][] = [
  ['both outputs stopped in a generation that has vanished', {
    actions: [['rotate'], [...PIECE], ['delete'], [...PIECE], ['silence'], ['crash', 2, 3]],
  }],
  ['the file is copied and truncated just as a replay begins', {
    scheme: 'copytruncate',
    actions: [[...PIECE], ['drain'], ['crash', 0, 0], ['poll'], ['rotate'], ['step', 1]],
  }],
  ['a truncated file regrows before the next read, with the same bytes before the position', {
    format: 'plain',
    scheme: 'copytruncate',
    actions: [
      ['rotate'], ['write', false, false, 1100, 0], ['silence'], [...PIECE], ['poll'],
      ['rotate'], ['write', false, true, 1100, 0], ['step', 1],
    ],
  }],
  ['the lagging output would cut a long line elsewhere than the other did', {
    maxLineBytes: 16,
    actions: [[...PIECE], ['silence'], ['write', false, false, 12, 0], ['drain'], ['crash', 0, 4]],
  }],
];

test.for(REGRESSIONS)('nothing is lost or repeated when %s', ([, scenario]) => {
  useFakeMonotonicClock();
  const usual = { format: 'cri', scheme: 'dated', maxLineBytes: 2 ** 20, globMatchesRotated: false } as const;
  runScenario(scratch(), { ...usual, actions: [], ...scenario });
});
