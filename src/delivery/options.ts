import { duration, integer, section, type OptionsOf } from '../api/options.ts';

export const deliveryOptions = {
  timeout: duration('10ms', '1h')
    .prefault('60s')
    .describe('The deadline for each attempt to deliver a chunk.'),
  max_in_flight: integer(1, 256).prefault(16).describe('Chunks being delivered at once.'),
  retry: section({
    min_backoff: duration('1ms', '1h').prefault('1s').describe('The longest wait after a first failure.'),
    max_backoff: duration('1ms', '1h')
      .prefault('30s')
      .describe('The longest wait doubles up to this. Each actual wait is a random part of it.'),
    max_attempts: integer(1, 1_000_000)
      .optional()
      .describe('Set a chunk aside after this many failures. By default it is retried for ever.'),
  })
    .refine((retry) => retry.min_backoff <= retry.max_backoff, {
      message: 'min_backoff must not be above max_backoff, which is 30s unless set',
      when: ({ issues }) => issues.length === 0,
    })
    .prefault({}),
};

export type DeliveryOptions = OptionsOf<typeof deliveryOptions>;
