import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { describeEmulated } from './emulated';

const program = fileURLToPath(new URL('emulator/build/planted-faults', import.meta.url));

describeEmulated('the emulator catches', () => {
  test.each([
    ['none', 'no error'],
    ['missing barrier', 'uninitialised shared memory'],
    ['divergent barrier', 'only some threads of a block'],
    ['divergent shuffle', 'only some threads of a warp'],
    ['too many blocks', 'outside the limits'],
    ['no blocks', 'outside the limits'],
    ['too much shared memory', 'outside the limits'],
    ['past the end', "outside the device's allocations"],
    ['past shared memory', 'outside its shared memory'],
    ['misaligned', 'misaligned'],
    ['uninitialised', 'a kernel reads uninitialised device memory'],
    ['uninitialised copy', 'a copy reads uninitialised device memory'],
    ['unpinned copy', 'invalid'],
    ['host pointer', 'a kernel touches host memory'],
    ['host store', 'the host touches device memory'],
    ['host memcpy', 'the host touches device memory'],
    ['use after free', "outside the device's allocations"],
    ['race of blocks', 'another block of its launch'],
    ['early write', 'writes before awaitEarlierKernels'],
    ['early read', 'reads a result before awaitEarlierKernels'],
    ['no wait', 'ends without awaitEarlierKernels'],
    ['wait in capture', 'during capture'],
    ['allocation in capture', 'during capture'],
  ])('%s', (fault, message) => expect(execFileSync(program, [fault], { encoding: 'utf8' })).toContain(message));
});
