/** Shares one run of a task among all who asked for it before that run began. A delay lets more of them gather. */
export function groupCommit(task: () => Promise<void>, delayMs = 0): () => Promise<void> {
  let last: Promise<void> = Promise.resolve();
  let next: Promise<void> | undefined;
  const start = async (): Promise<void> => {
    if (delayMs > 0) await new Promise((resolve) => setTimeout(resolve, delayMs));
    next = undefined;
    return task();
  };
  return () => (next ??= last = last.then(start, start));
}
