import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { TEST_AWS_ENV } from './test/support/loopback.ts';

export default defineConfig({
  resolve: { alias: { 'tailrace/plugin': fileURLToPath(new URL('src/plugin.ts', import.meta.url)) } },
  test: {
    include: ['test/**/*.test.ts'],
    env: TEST_AWS_ENV,
    // Generous, because no test measures speed and a busy machine must not fail one.
    testTimeout: 90_000,
    hookTimeout: 90_000,
    expect: { poll: { timeout: 45_000, interval: 20 } },
    maxWorkers: 3,
  },
});
