import { defineInput } from 'tailrace/plugin';
import { tailOptions } from './options.ts';
import { TailInput } from './tail-input.ts';

export const tailInput = defineInput({
  type: 'tail',
  description: 'Follows container logs and plain files through their rotations.',
  options: tailOptions,
  create: (options, context) => TailInput.create(options, context),
});
