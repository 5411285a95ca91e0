export type RejectionReason =
  | 'malformed'
  | 'too_large'
  | 'unauthorised'
  | 'too_many_tags'
  | 'too_many_connections'
  | 'too_slow'
  | 'buffer_full'
  | 'cut_short';

/** Ends one connection without acknowledging its message, which its sender therefore keeps. */
export class Rejection extends Error {
  readonly reason: RejectionReason;

  constructor(reason: RejectionReason, message: string) {
    super(message);
    this.reason = reason;
  }
}
