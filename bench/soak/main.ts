import { Command, Option } from 'commander';
import { exitOnSignals, parsePositiveInteger, parseSeconds } from '../command-line.ts';
import { formatNumber, markdownTable, MIB } from '../markdown.ts';
import { describeMachine } from '../report.ts';
import { ScratchDirectory } from '../scratch-directory.ts';
import { runSoak, type SoakResult } from './soak.ts';

const { seed, duration, rate, containers, flushInterval } = new Command('npm run soak --')
  .description(
    'Runs the built agent against MinIO (MINIO_BIN, or minio on the PATH) through SIGKILLs, outages, rotation ' +
      'and pod churn. Exits with 1 if any record is lost, repeated or split. Needs Linux.',
  )
  .addOption(new Option('--duration <time>', 'how long to write').argParser(parseSeconds).default(40, '40s'))
  .option('--rate <n>', 'lines per second, over all containers', parsePositiveInteger, 5000)
  .option('--containers <n>', 'containers running at a time', parsePositiveInteger, 20)
  .addOption(
    new Option('--flush-interval <time>', "the agent's flush_interval")
      .argParser(parseSeconds)
      .default(2, '2s'),
  )
  .option('--seed <n>', 'seed of the lines and of the fault schedule', parsePositiveInteger, 1)
  .parse()
  .opts<{ seed: number; duration: number; rate: number; containers: number; flushInterval: number }>();

/** Prints the result and says whether delivery was exact. */
function report({ checker, eventCounts, timeline, drainFailure }: SoakResult): boolean {
  const faultCounts = { lost: checker.lostCount, repeated: checker.repeatedCount, split: checker.splitCount };
  const peakRssMib = timeline.samples.reduce((peak, sample) => Math.max(peak, sample.peakRssBytes), 0) / MIB;
  const figures = Object.entries({ ...eventCounts, 'peak RSS, MiB': peakRssMib, ...faultCounts });
  const rows = figures.map(([title, value]) => [title, formatNumber(value)]);
  const tables = [timeline.toMarkdown('lines written'), markdownTable(['measure', 'value'], rows)];
  console.log(`\n${tables.join('\n\n')}`);
  for (const example of checker.examples()) console.log(example);
  if (drainFailure) console.error(drainFailure);
  return !drainFailure && Object.values(faultCounts).every((count) => count === 0);
}

exitOnSignals();
console.log(`${describeMachine()}; seed ${seed}, ${formatNumber(rate)} lines/s for ${duration} s.`);
const scratch = new ScratchDirectory('tailrace-soak-');
let isExact = false;
try {
  const result = await runSoak({
    directory: scratch.path,
    seed,
    durationSeconds: duration,
    linesPerSecond: rate,
    containerCount: containers,
    flushIntervalSeconds: flushInterval,
  });
  isExact = report(result);
} catch (error) {
  console.error(error);
}
if (!isExact) {
  scratch.keep();
  console.error(`FAILED. The log files and the agent's data and log are kept in ${scratch.path}`);
  // After an error the fault loops are still running; exiting ends them and the processes that they started.
  process.exit(1);
}
