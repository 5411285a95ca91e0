import { errorCode, errorMessage, type Log } from 'tailrace/plugin';
import type { Pattern } from './patterns.ts';

const LIMITS: Record<string, string> = {
  ENOSPC: 'the limit fs.inotify.max_user_watches is reached',
  EMFILE: 'the limit fs.inotify.max_user_instances, or the limit on open files, is reached',
};

/**
 * Reports new directories, such as a new pod's, sooner than polling would. The directories that hold
 * live logs are never watched, because every write to a log would then wake the process.
 * Returns the function that stops watching.
 */
export async function watchDirectories(
  patterns: readonly Pattern[],
  log: Log,
  onChange: () => void,
): Promise<() => void> {
  const nested = patterns.filter(({ glob }) => glob.includes('/') && !glob.includes('**'));
  if (nested.length === 0) return () => {};
  const { watch } = await import('chokidar');
  const watcher = watch([...new Set(nested.map(({ base }) => base))], {
    depth: 0,
    ignoreInitial: true,
    followSymlinks: false,
    ignored: (_, stats) => !!stats && !stats.isDirectory(),
  });
  let open = true;
  const close = (): void => {
    open = false;
    watcher.close().catch(() => {});
  };
  watcher.on('addDir', onChange).on('error', (error) => {
    if (!open) return;
    const cause = LIMITS[errorCode(error) ?? ''] ?? errorMessage(error);
    log.warn(`cannot watch for new directories, as ${cause}; polling finds them instead, within two seconds`);
    close();
  });
  return close;
}
