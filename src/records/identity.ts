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
  /** Records from another program, which are known only by their tag. */
  | { readonly kind: 'tag' }
);

export function identityKey(identity: SourceIdentity): string {
  return JSON.stringify(identity, Object.keys(identity).sort());
}

/** What names the source in each record, besides its tag, where no key does. */
export function identityFields(source: SourceIdentity): object {
  switch (source.kind) {
    case 'kubernetes':
      return {
        kubernetes: {
          namespace_name: source.namespace,
          pod_name: source.pod,
          pod_id: source.uid,
          container_name: source.container,
        },
      };
    case 'docker':
      return { host: source.host, container_id: source.containerId };
    case 'tag':
      return {};
    case 'file':
      return { host: source.host, path: source.path };
  }
}
