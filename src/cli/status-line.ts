import { writeToStderr } from '../telemetry/logger.ts';

const ERASE_LINE = '\r\x1b[K';

/** The last line of a terminal, redrawn in place while log lines scroll above it. */
export class StatusLine {
  private text = '';

  show(text: string): void {
    this.text = text.slice(0, (process.stderr.columns || 80) - 1);
    writeToStderr(ERASE_LINE + this.text);
  }

  printAbove(lines: string): void {
    writeToStderr(this.text === '' ? lines : ERASE_LINE + lines + this.text);
  }
}
