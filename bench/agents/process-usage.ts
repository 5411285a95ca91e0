import { readdirSync, readFileSync } from 'node:fs';

export interface ProcessUsage {
  /** User and system time of every thread, since the process started. */
  cpuSeconds: number;
  rssBytes: number;
  peakRssBytes: number;
  descriptors: number;
}

/** USER_HZ, which Linux fixes whatever the kernel's own tick rate. */
const TICKS_PER_SECOND = 100;

/** Sums a live process and its descendants from /proc, so that work cannot hide in a child. */
export function readProcessUsage(pid: number): ProcessUsage {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const statusBytes = (name: string): number =>
    1024 * Number(new RegExp(`^${name}:\\s+(\\d+)`, 'm').exec(status)?.[1] ?? 0);
  const usage = {
    cpuSeconds: readCpuSeconds(pid),
    rssBytes: statusBytes('VmRSS'),
    peakRssBytes: statusBytes('VmHWM'),
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
  };
  for (const child of readChildPids(pid).map(readProcessUsage)) {
    for (const name of Object.keys(usage) as (keyof ProcessUsage)[]) usage[name] += child[name];
  }
  return usage;
}

function readCpuSeconds(pid: number): number {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  // Counted from after the command name, which may hold spaces: utime, stime, cutime and cstime.
  const tickFields = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 15);
  return tickFields.reduce((ticks, field) => ticks + Number(field), 0) / TICKS_PER_SECOND;
}

function readChildPids(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8');
  return (children.match(/\d+/g) ?? []).map(Number);
}
