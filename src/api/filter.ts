import type { z } from 'zod';
import type { RecordBatch } from '../records/batch.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { OptionsOf } from './options.ts';

export interface Filter {
  /** Changes the batch in place. Records that it removes are counted as filtered. */
  apply(batch: RecordBatch, source: SourceIdentity): void;
}

export interface FilterPlugin<Shape extends z.ZodRawShape = z.ZodRawShape> {
  readonly type: string;
  readonly description: string;
  readonly options: Shape;
  /** What is wrong with options that are each valid alone, if anything. */
  conflict?(options: OptionsOf<Shape>): string | undefined;
  create(options: OptionsOf<Shape>): Filter | Promise<Filter>;
}

export function defineFilter<Shape extends z.ZodRawShape>(plugin: FilterPlugin<Shape>): FilterPlugin<Shape> {
  return plugin;
}
