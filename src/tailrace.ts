#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';

// Set before the rest loads, because loading alone would grow the heap.
// The agent makes few objects but many short-lived buffers. A small young generation frees those
// promptly, and saves about 45 MiB under load at no cost in CPU.
setFlagsFromString('--semi-space-growth-factor=1');
setFlagsFromString('--heap-growing-percent=50');
// Collections this small finish before helper threads have woken.
setFlagsFromString('--no-parallel-scavenge');
// Node 20 optimises the AWS SDK's many lukewarm functions sooner than that pays back. Later V8s lack the flag.
if (process.versions.v8.startsWith('11.')) setFlagsFromString('--interrupt-budget=500000');

await import('./cli/main.ts');
