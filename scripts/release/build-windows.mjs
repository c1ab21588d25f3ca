// Cross-compiles the CPU addon for Windows x64, into packages/backend-cpu/build/win32-x64.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { compileAddon } from '../compile-addon.mjs';
import { root } from '../run.mjs';

const LLVM = '/usr/lib/llvm-16/bin';
const MINGW = 'x86_64-w64-mingw32';

// Clang compiles. Of MinGW's GCC only the libraries are used.
const libgcc = spawnSync(`${MINGW}-g++-posix`, ['-print-libgcc-file-name'], { encoding: 'utf8' }).stdout;
if (!libgcc || !['clang++', 'ld.lld', 'llvm-dlltool'].every((tool) => existsSync(join(LLVM, tool)))) {
  console.error('On Debian or Ubuntu, install clang-16, lld-16, llvm-16 and g++-mingw-w64-x86-64-posix.');
  process.exit(1);
}

// Debian's name for this folder hides it from Clang.
const gcc = dirname(libgcc);
const source = join(root, 'packages/backend-cpu');
const build = join(source, 'build/win32-x64');
compileAddon(source, {
  build,
  options: [
    ...['-DCMAKE_SYSTEM_NAME=Windows', '-DCMAKE_SYSTEM_PROCESSOR=AMD64', `-DDLLTOOL=${LLVM}/llvm-dlltool`],
    ...[`-DCMAKE_CXX_COMPILER=${LLVM}/clang++`, `-DCMAKE_CXX_COMPILER_TARGET=${MINGW}`],
    `-DCMAKE_CXX_FLAGS=-isystem ${gcc}/include/c++ -isystem ${gcc}/include/c++/${MINGW}`,
    ...['EXE', 'MODULE'].map((kind) => `-DCMAKE_${kind}_LINKER_FLAGS=-fuse-ld=lld -static -s -L${gcc}`),
  ],
});
// MinGW's runtime is linked in, so its notice goes with the addon.
cpSync('/usr/share/doc/mingw-w64-common/copyright', join(build, 'licenses/mingw-w64.txt'), { dereference: true });
