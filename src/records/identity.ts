/** Names a source. It is stored with every chunk, so a backlog keeps the identity it was read under. */
export type SourceIdentity = { readonly tag: string } & (
  | {
      readonly kind: 'kubernetes';
      readonly namespace: string;
      readonly pod: string;
      readonly uid: string;
      readonly container: string;
    }
  | { readonly kind: 'docker'; readonly host: string; readonly containerId: string }
  | { readonly kind: 'file'; readonly host: string; readonly path: string }
);

export function identityKey(identity: SourceIdentity): string {
  return JSON.stringify(identity, Object.keys(identity).sort());
}
