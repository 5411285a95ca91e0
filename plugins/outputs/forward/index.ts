import { defineOutput } from 'tailrace/plugin';
import { forwardOutputOptions } from './options.ts';

export const forwardOutput = defineOutput({
  type: 'forward',
  description: 'Sends to Tailrace, Fluent Bit or Fluentd aggregators, over Fluent Forward.',
  options: forwardOutputOptions,
  fromTarget(target) {
    const servers = /^forward:\/\/([^/]*)\/?$/i.exec(target)?.[1];
    return servers === undefined ? undefined : { servers: servers.split(',') };
  },
  conflict({ shared_key, username, password, tls }) {
    if (!username !== !password) return '"username" and "password" go together';
    if (username && !shared_key) return 'a user is checked only with a "shared_key"';
    return !tls?.cert_file === !tls?.key_file ? undefined : '"tls.cert_file" and "tls.key_file" go together';
  },
  create: async (options, context) =>
    new (await import('./forward-output.ts')).ForwardOutput(options, context.log),
});
