// `npm run build:cuda`. The variable CUDAARCHS, such as 90 or "86;89", builds for fewer GPUs and so more quickly.
import './setup.mjs';
import { join } from 'node:path';
import { compileAddon } from './compile-addon.mjs';
import { checkPrerequisites } from './prerequisites.mjs';
import { root } from './run.mjs';

checkPrerequisites('nvcc');
compileAddon(join(root, 'packages/backend-cuda'));
