import { defineInput } from 'tailrace/plugin';
import { forwardInputOptions } from './options.ts';

export const forwardInput = defineInput({
  type: 'forward',
  description:
    'Takes records from Tailrace, Fluent Bit, Fluentd and their client libraries, over Fluent Forward.',
  options: forwardInputOptions,
  conflict: ({ users, shared_key }) =>
    users && !shared_key ? '"users" are checked only with a "shared_key"' : undefined,
  create: async (options, context) =>
    (await import('./forward-input.ts')).ForwardInput.listen(options, context),
});
