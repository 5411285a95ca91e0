import { cpus } from 'node:os';
import { formatNumber, markdownTable } from './markdown.ts';
import { formatFigure, METRIC_NAMES, METRICS, type MetricName } from './metrics.ts';
import type { Measurement, Scenario } from './scenarios/scenario.ts';

/** An agent that did not run has no outcome. */
export type Outcome = Measurement | Error | undefined;

export interface ScenarioResult {
  scenario: Scenario;
  ours: Outcome;
  peers: Outcome;
}

const HEADER = ['scenario', 'measure', 'Tailrace', 'Fluent Bit', 'ratio', 'floor'];

export function describeMachine(): string {
  return `${cpus().length} × ${cpus()[0]?.model}, Node ${process.versions.node}`;
}

export function formatReport(results: ScenarioResult[]): string {
  const timelines = results.flatMap(({ scenario, ours }) => {
    const timeline = scenario.isScaleTest ? measurementOf(ours)?.timeline : undefined;
    return timeline ? [`${scenario.name} over time:`, timeline.toMarkdown('lines delivered')] : [];
  });
  return [markdownTable(HEADER, results.flatMap(scenarioRows)), ...timelines].join('\n\n');
}

function scenarioRows(result: ScenarioResult): string[][] {
  const { scenario, ours, peers } = result;
  const verdictOf = (outcome: Outcome): string =>
    outcome instanceof Error ? 'FAILED' : outcome ? 'yes' : '';
  return [
    [scenario.name, 'every line arrived', verdictOf(ours), verdictOf(peers)],
    ...METRIC_NAMES.flatMap((metric) => metricRows(result, metric)),
  ];
}

function metricRows(result: ScenarioResult, metric: MetricName): string[][] {
  const [ours, peers] = [result.ours, result.peers].map((outcome) => measurementOf(outcome)?.figures[metric]);
  if (ours === undefined && peers === undefined) return [];

  const cells = [ours, peers].map((value) => (value === undefined ? '' : formatFigure(metric, value)));
  const ratio = ours !== undefined && peers ? `${formatNumber(ours / peers, 2)}x` : '';
  const floor = result.scenario.floors.find((candidate) => candidate.metric === metric);
  const holds = ours === undefined ? undefined : floor?.holds(ours, peers);
  const verdict = holds === undefined ? 'not measured' : holds ? 'holds' : 'MISSED';
  return [['', METRICS[metric].title, ...cells, ratio, floor ? `${floor.title}: ${verdict}` : '']];
}

function measurementOf(outcome: Outcome): Measurement | undefined {
  return outcome instanceof Error ? undefined : outcome;
}
