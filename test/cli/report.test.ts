import { expect, test } from 'vitest';
import { summarise } from '../../src/cli/report.ts';
import { simulate } from '../engine/support/simulation.ts';

test.each([
  ['nul', true],
  ['truncated', false],
  ['restart', false],
])('with bytes skipped as %s, whether a run is complete is %s', async (reason, complete) => {
  const sim = await simulate([{}]);
  sim.counters.add('bytes_skipped', { source: 'app', reason }, 10);
  expect(summarise(sim.pipeline, true, 0).complete).toBe(complete);
});
