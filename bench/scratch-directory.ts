import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** A temporary directory that goes away with this process, if not before, unless it is kept. */
export class ScratchDirectory {
  readonly path: string;

  constructor(prefix: string) {
    this.path = mkdtempSync(join(tmpdir(), prefix));
    process.once('exit', this.remove);
  }

  keep(): void {
    process.off('exit', this.remove);
  }

  readonly remove = (): void => {
    this.keep();
    // An agent may still be writing here while this process exits.
    rmSync(this.path, { recursive: true, force: true, maxRetries: 3 });
  };
}
