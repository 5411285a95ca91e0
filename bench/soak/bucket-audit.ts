import type { Minio } from '../../test/support/minio.ts';
import { gunzipLines } from '../destinations/gzip-lines.ts';
import { Checker } from './checker.ts';
import type { ContainerScript } from './stream-script.ts';

/** Streams a bucket through a checker, one object at a time. It deletes nothing, so it hides no overwrite. */
export class BucketAudit {
  checker: Checker;
  private readonly minio: Minio;
  private readonly bucket: string;
  private readonly scripts: ContainerScript[];
  private readonly checkedETags = new Map<string, string>();

  constructor(minio: Minio, bucket: string, scripts: ContainerScript[]) {
    this.minio = minio;
    this.bucket = bucket;
    this.scripts = scripts;
    this.checker = new Checker(scripts);
  }

  get objectCount(): number {
    return this.checkedETags.size;
  }

  /** Checks the objects that are new since the last call, and says whether there were any. */
  async catchUp(): Promise<boolean> {
    const eTags = await this.minio.listETags(this.bucket);
    // What counts is the bucket's final content, so an object replaced with other bytes voids the tally.
    if ([...this.checkedETags].some(([key, eTag]) => eTags.get(key) !== eTag)) {
      this.checker = new Checker(this.scripts);
      this.checkedETags.clear();
    }
    const unchecked = [...eTags].filter(([key]) => !this.checkedETags.has(key));
    for (const [key, eTag] of unchecked) {
      try {
        this.checker.checkObject(key, gunzipLines(await this.minio.readObject(this.bucket, key)));
      } catch (cause) {
        throw new Error(`Cannot read ${key}`, { cause });
      }
      this.checkedETags.set(key, eTag);
    }
    return unchecked.length > 0;
  }
}
