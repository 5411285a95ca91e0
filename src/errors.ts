/** A problem that the user can fix; the CLI prints its message without a stack trace. */
export class UserError extends Error {}

export function errorMessage(error: unknown): string {
  // A failed connection to a name with several addresses has an empty message of its own.
  if (error instanceof AggregateError && error.message === '') return errorMessage(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
