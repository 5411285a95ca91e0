import { errorCode, errorMessage } from 'tailrace/plugin';

const REMEDIES: Record<string, string> = {
  EACCES: 'run as a user or group that may read it, or add it to exclude',
  EMFILE: 'raise the open-files limit (ulimit -n, or LimitNOFILE under systemd), or narrow paths',
};

/** Why a path cannot be read. */
export interface Problem {
  readonly message: string;
  /** The log's topic, so that one cause gives one line however many paths it affects. */
  readonly cause: string;
}

export function problemOf(what: string, error: unknown): Problem {
  const cause = errorCode(error) ?? errorMessage(error);
  const remedy = REMEDIES[cause];
  return { message: `${what}: ${errorMessage(error)}${remedy ? `; ${remedy}` : ''}`, cause };
}

/** For a path that was listed but is not found: Node replaces the invalid bytes of a name. */
export function misnamed(path: string): Problem[] {
  if (!path.includes('\ufffd')) return [];
  return [problemOf(`cannot read ${path}`, 'its name is not valid UTF-8; rename it, or add it to exclude')];
}
