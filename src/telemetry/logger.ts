import { writeSync } from 'node:fs';
import { pino, stdTimeFunctions } from 'pino';
import { harmless } from '../terminal.ts';
import { Log } from './log.ts';

export function writeToStderr(text: string): void {
  try {
    writeSync(2, text);
  } catch {
    // A closed or full standard error must not stop the shipping of logs.
  }
}

/** JSON lines on standard error, or readable ones if a terminal is given to print them on. */
export async function createLog(level: string, printOnTerminal?: (line: string) => void): Promise<Log> {
  let write = writeToStderr;
  if (printOnTerminal) {
    const { prettyFactory } = (await import('pino-pretty')).default;
    const prettify = prettyFactory({
      colorize: process.stderr.hasColors(),
      translateTime: 'SYS:HH:MM:ss',
      hideObject: true,
      messageFormat: ({ output, msg, repeats }) =>
        harmless(
          `${output ? `${output as string}: ` : ''}${msg as string}${repeats ? ` (${repeats as number} more like it)` : ''}`,
        ),
    });
    write = (line) => printOnTerminal(prettify(line));
  }
  const formatters = { level: (label: string) => ({ level: label }) };
  return new Log(pino({ level, base: null, timestamp: stdTimeFunctions.isoTime, formatters }, { write }));
}
