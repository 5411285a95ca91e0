import { FRAMINGS, linesOf, startKinesalite } from '../support/kinesis.ts';
import { deliverySuite } from './delivery-suite.ts';

for (const framing of FRAMINGS) {
  deliverySuite(`kinesis ${framing}`, async () => {
    const { endpoint, front, readShards } = await startKinesalite();
    return {
      output: { type: 'kinesis', stream: 'logs', endpoint, framing },
      received: async () =>
        (await readShards())
          .flat()
          .flatMap((record) => linesOf(record, framing))
          .map((line) => JSON.parse(line))
          .map(({ kubernetes, log }) => ({ pod: kubernetes.pod_name, log })),
      setFailing: (failing) => void (front.state = failing ? 'failing' : 'working'),
      setSilent: (silent) => void (front.state = silent ? 'silent' : 'working'),
    };
  });
}
