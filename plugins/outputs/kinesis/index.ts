import { defineOutput } from 'tailrace/plugin';
import { kinesisOptions, parseStream } from './options.ts';

export const kinesisOutput = defineOutput({
  type: 'kinesis',
  description: 'Puts records into an Amazon Kinesis data stream.',
  options: kinesisOptions,
  // Many chunks share a request, so more of them may be under way than for other outputs.
  defaults: { flush_interval: '5s', max_in_flight: 64 },
  fromTarget(target) {
    const [, stream] = /^kinesis:\/\/(.*?)\/?$/is.exec(target) ?? [];
    return stream === undefined ? undefined : { stream };
  },
  conflict({ stream, region }) {
    const streamRegion = parseStream(stream).region;
    if (!region || !streamRegion || region === streamRegion) return undefined;
    return `the stream's ARN is in ${streamRegion}, but region is ${region}; remove region`;
  },
  create: async (options, context) =>
    new (await import('./kinesis-output.ts')).KinesisOutput(options, context.log),
});
