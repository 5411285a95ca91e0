import { findFreePort } from '../../test/support/loopback.ts';
import { encodeTraffic, ForwardSenders } from '../forward-senders.ts';
import { Trial } from '../trial.ts';
import { backlogBatches, measureThroughput } from './backlog.ts';
import type { Work } from './scenario.ts';

/** Senders that are all connected at once, each with one container's backlog. */
export function aggregator(shape: { lineCount: number; senderCount: number }): Work {
  return (context) => {
    const backlog = { lineCount: shape.lineCount * context.scale, containerCount: shape.senderCount };
    const traffic = encodeTraffic(backlogBatches(backlog, context.seed));
    return async (agent) => {
      const senders = new ForwardSenders(traffic, await findFreePort());
      return Trial.run({ ...context, agent, origin: senders }, async (trial) => {
        await Promise.all([senders.send(), trial.waitForDelivery()]);
        return measureThroughput(trial);
      });
    };
  };
}
