import { join } from 'node:path';

/** The folders of a data directory that hold chunks, each with one subfolder per output. */
export const AREAS = { waiting: 'buffer', 'set-aside': 'set-aside', replaying: 'replay' } as const;
export type Area = keyof typeof AREAS;

export function chunkDirectory(dataDirectory: string, area: Area, output: string): string {
  return join(dataDirectory, AREAS[area], output);
}

export function reasonFileName(id: string): string {
  return `${id}.reason`;
}
