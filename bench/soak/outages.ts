import { setTimeout as sleep } from 'node:timers/promises';
import type { Minio } from '../../test/support/minio.ts';
import type { Random } from '../../test/support/random.ts';
import type { FaultyProxy } from './faulty-proxy.ts';

const OUTAGE_KINDS = ['drop-answers', 'kill-minio', 'reset'] as const;
const MAX_OUTAGE_FRACTION = 1 / 8;
const MAX_OUTAGE_MS = 60_000;
const HEALTHY_TO_OUTAGE_RATIO = 2;

/** Takes the destination away in each way in turn, leaves it healthy, and returns the number of outages. */
export async function causeOutages(
  durationMs: number,
  random: Random,
  minio: Minio,
  proxy: FaultyProxy,
): Promise<number> {
  const endMs = performance.now() + durationMs;
  const longestMs = Math.min(MAX_OUTAGE_MS, durationMs * MAX_OUTAGE_FRACTION);
  for (let outageCount = 0; ; outageCount++) {
    const outageMs = random.between(longestMs / 4, longestMs);
    const healthyMs = random.between(longestMs / 4, longestMs) * HEALTHY_TO_OUTAGE_RATIO;
    if (performance.now() + healthyMs + outageMs > endMs) return outageCount;
    await sleep(healthyMs);

    const kind = OUTAGE_KINDS[outageCount % OUTAGE_KINDS.length]!;
    if (kind === 'kill-minio') {
      await minio.stop();
      await sleep(outageMs);
      await minio.restart();
    } else {
      proxy.setFault(kind);
      await sleep(outageMs);
      proxy.setFault(undefined);
    }
  }
}
