// `npm start`: sample containers write and rotate their logs while the real agent ships them to a directory.
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import { globSync } from 'tinyglobby';
import { stringify } from 'yaml';
import { formatBytes, formatCount } from '../src/cli/format.ts';
import { ContainerLogWriter } from '../test/support/log-writer.ts';
import { createLineGenerator } from '../test/support/workload.ts';

const ROOT = 'demo-output';
const SHIPPED = join(ROOT, 'shipped');
const TICK_MS = 100;
const TICKS = 120;
const LINES_PER_TICK = 100;

const SAMPLES = [
  {
    namespace: 'shop',
    pod: 'checkout-7d9f',
    uid: '0c1f5e2a',
    container: 'api',
    format: 'cri',
    style: 'json',
  },
  {
    namespace: 'shop',
    pod: 'catalog-5b6c',
    uid: '93ab7710',
    container: 'api',
    format: 'cri-o',
    style: 'json',
  },
  {
    namespace: 'edge',
    pod: 'gateway-2x8k',
    uid: '5e44d0c9',
    container: 'proxy',
    format: 'docker',
    style: 'text',
  },
] as const;

rmSync(ROOT, { recursive: true, force: true });
mkdirSync(ROOT);
const containers = SAMPLES.map((sample, seed) => ({
  writer: new ContainerLogWriter({ ...sample, root: join(ROOT, 'pods'), maxFileBytes: 1024 * 1024 }),
  lineOf: createLineGenerator({ seed, style: sample.style }),
}));
const configPath = join(ROOT, 'tailrace.yaml');
writeFileSync(
  configPath,
  stringify({
    data_dir: join(ROOT, 'data'),
    log_level: 'warn',
    inputs: [{ type: 'tail', paths: [join(ROOT, 'pods/*/*/*.log')] }],
    outputs: [{ type: 'file', path: SHIPPED }],
  }),
);

/** How often each line is still owed to the output. */
const owed = new Map<string, number>();
const seenFiles = new Set<string>();
const totals = { written: 0, writtenBytes: 0, rotations: 0, shipped: 0, shippedBytes: 0 };

function tally(line: string, change: number): void {
  const count = (owed.get(line) ?? 0) + change;
  if (count === 0) owed.delete(line);
  else owed.set(line, count);
}

function readNewFiles(): void {
  for (const path of globSync(`${SHIPPED}/**/*.gz`).filter((found) => !seenFiles.has(found))) {
    seenFiles.add(path);
    const gzip = readFileSync(path);
    totals.shippedBytes += gzip.length;
    for (const record of gunzipSync(gzip).toString().trimEnd().split('\n')) {
      tally((JSON.parse(record) as { log: string }).log, -1);
      totals.shipped++;
    }
  }
}

function startAgent(...flags: string[]): ChildProcess {
  const child = spawn(process.execPath, ['dist/tailrace.js', 'run', '-c', configPath, ...flags], {
    stdio: 'inherit',
  });
  process.once('exit', () => child.kill());
  return child;
}

function writeLines(linesEach: number): void {
  for (const { writer, lineOf } of containers) {
    for (let index = 0; index < linesEach; index++) {
      const line = lineOf(totals.written++);
      writer.writeLine(line, index % 50 === 49 ? 'stderr' : 'stdout');
      totals.writtenBytes += line.length + 1;
      tally(line, 1);
    }
    if (writer.rotateIfFull()) totals.rotations++;
  }
}

function showProgress(tick: number): void {
  const line =
    `${String(Math.round((tick * TICK_MS) / 1000)).padStart(3)} s  written ${formatCount(totals.written, 'line')}, ` +
    `${formatCount(totals.rotations, 'rotation')}; shipped ${formatCount(totals.shipped, 'line')}`;
  if (process.stdout.isTTY) process.stdout.write(`\r\x1b[K${line}`);
  else if (tick % 20 === 0) console.log(line);
}

console.log(
  `Three sample containers write to ${ROOT}/pods for ${(TICKS * TICK_MS) / 1000} s, with rotation.`,
);
console.log(`Tailrace runs with ${configPath} and flushes each one every 10 s.\n`);
process.once('SIGTERM', () => process.exit(1));
const agent = startAgent();
const agentExited = once(agent, 'exit');

for (let tick = 1; tick <= TICKS; tick++) {
  writeLines(LINES_PER_TICK);
  if (tick % 5 === 0) readNewFiles();
  showProgress(tick);
  await sleep(TICK_MS);
}
agent.kill();
await agentExited;
writeLines(LINES_PER_TICK);
console.log('\n\nThe agent was stopped, and more was written. With --once it resumes where it left off:');
await once(startAgent('--once'), 'exit');
readNewFiles();

if (owed.size > 0) {
  console.error(`\n${formatCount(owed.size, 'line')} did not arrive exactly once.`);
  process.exit(1);
}
console.log(`
All ${formatCount(totals.written, 'line')} arrived, each exactly once: ${formatBytes(totals.writtenBytes)} became ${formatBytes(totals.shippedBytes)} in ${formatCount(seenFiles.size, 'file')}.

Read them:
  gunzip -c ${SHIPPED}/shop/*/*/checkout-*/api/*.json.gz | head -3

Ship the same logs to S3, with your usual AWS credentials:
  node dist/tailrace.js run '${ROOT}/pods/*/*/*.log' --to s3://YOUR-BUCKET/demo --once

For a node, start from config/kubernetes-to-s3.yaml.`);
