/** Shares one run of a task among all who asked for it before that run began. */
export function groupCommit(task: () => Promise<void>): () => Promise<void> {
  let last: Promise<void> = Promise.resolve();
  let next: Promise<void> | undefined;
  const start = (): Promise<void> => {
    next = undefined;
    return task();
  };
  return () => (next ??= last = last.then(start, start));
}
