import { hostname } from 'node:os';
import type { SourceIdentity } from 'tailrace/plugin';

// <namespace>_<pod>_<uid>/<container>/<restart count>.log
const POD_LOG = /\/([^/_]+)_([^/_]+)_([^/_]+)\/([^/]+)\/\d+\.log(?:\.[^/]+)?$/;
// <pod>_<namespace>_<container>-<id>.log. The kubelet cuts names at 255 characters, which can shorten the id.
const CONTAINER_LINK = /\/containers\/([^/_]+)_([^/_]+)_([^/]+)-[0-9a-f]+\.log$/;
// <id>/<id>-json.log
const DOCKER_LOG = /\/([0-9a-f]{12,64})\/\1-json\.log(?:\.[^/]+)?$/;

const host = hostname();

function kubernetes(namespace: string, pod: string, uid: string, container: string): SourceIdentity {
  return { kind: 'kubernetes', tag: `kube.${namespace}.${pod}.${container}`, namespace, pod, uid, container };
}

function identityOfPaths(matchedPath: string, realPath: string): SourceIdentity {
  const pod = POD_LOG.exec(matchedPath) ?? POD_LOG.exec(realPath);
  if (pod) return kubernetes(pod[1]!, pod[2]!, pod[3]!, pod[4]!);
  const link = CONTAINER_LINK.exec(matchedPath);
  if (link) return kubernetes(link[2]!, link[1]!, 'unknown', link[3]!);
  const containerId = DOCKER_LOG.exec(realPath)?.[1];
  if (containerId) return { kind: 'docker', tag: `docker.${containerId}`, host, containerId };
  return { kind: 'file', tag: `file${matchedPath.replaceAll('/', '.')}`, host, path: matchedPath };
}

/** Names a log from the path that matched and the path that it leads to. */
export function identify(matchedPath: string, realPath: string, tagTemplate = '*'): SourceIdentity {
  const identity = identityOfPaths(matchedPath, realPath);
  return { ...identity, tag: tagTemplate.split('*').join(identity.tag) };
}
