import { writeFileSync } from 'node:fs';
import { referenceFiles } from './reference.ts';

for (const [path, content] of Object.entries(referenceFiles())) writeFileSync(path, content);
