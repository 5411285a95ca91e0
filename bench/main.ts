import { Argument, Command } from 'commander';
import { createFluentBit } from './agents/fluent-bit.ts';
import { exitOnSignals, parsePositiveInteger, parsePositiveNumber } from './command-line.ts';
import { describeMachine, formatReport, type ScenarioResult } from './report.ts';
import { runScenario, type RunOptions } from './run-scenario.ts';
import { SCENARIOS } from './scenarios/catalog.ts';

const scenarioHelp = SCENARIOS.map(
  ({ name, description, isScaleTest }) =>
    `  ${name.padEnd(17)}${description}${isScaleTest ? ' (scale test)' : ''}`,
);

const command = new Command('npm run bench --')
  .description(
    'Measures Tailrace, and Fluent Bit when FLUENT_BIT names its binary, on seeded workloads. ' +
      'Exits with 1 if Tailrace does not deliver exactly the lines that were written. Needs Linux.',
  )
  .addArgument(
    new Argument('[scenario...]', 'by default, all but the scale tests').choices(
      SCENARIOS.map(({ name }) => name),
    ),
  )
  .option('--all', 'also run the slow scale tests')
  .option('--seed <n>', 'seed of the workloads', parsePositiveInteger, 1)
  .option('--scale <factor>', 'multiplies lines, pods and durations', parsePositiveNumber, 1)
  .option('--repeat <n>', 'report the median of this many runs', parsePositiveInteger, 1)
  .option('--no-peer', 'do not run Fluent Bit')
  .addHelpText('after', ['', 'Scenarios:', ...scenarioHelp].join('\n'))
  .parse();
const options = command.opts<RunOptions & { all?: boolean; peer: boolean }>();

const scenarios = SCENARIOS.filter(({ name, isScaleTest }) =>
  command.args.length > 0 ? command.args.includes(name) : options.all || !isScaleTest,
);
const peer = options.peer && process.env.FLUENT_BIT ? createFluentBit(process.env.FLUENT_BIT) : undefined;

exitOnSignals();
const results: ScenarioResult[] = [];
for (const scenario of scenarios) results.push(await runScenario(scenario, peer, options));

console.log(
  `\n${describeMachine()}; seed ${options.seed}, scale ${options.scale}, median of ${options.repeat}.\n`,
);
console.log(formatReport(results));
if (results.some(({ ours }) => ours instanceof Error)) process.exitCode = 1;
