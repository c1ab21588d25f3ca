import { spawnSync } from 'node:child_process';

const problems = { node: nodeProblem, cmake: cmakeProblem, compiler: compilerProblem, nvcc: nvccProblem };

/**
 * Ends the process, with what to install, unless these tools are here.
 *
 * @param {(keyof typeof problems)[]} tools
 */
export function checkPrerequisites(...tools) {
  const missing = tools.map((tool) => problems[tool]()).filter(Boolean);
  for (const problem of missing) console.error(problem);
  if (missing.length > 0) process.exit(1);
}

function nodeProblem() {
  // The build tools need a later Node 20 than the packages do.
  const [major, minor] = process.versions.node.split('.').map(Number);
  if (major > 20 || (major === 20 && minor >= 19)) return undefined;
  return `tokenstep needs Node 20.19 or later, and this is ${process.version}. Get it from https://nodejs.org.`;
}

function cmakeProblem() {
  const version = /(\d+)\.(\d+)/.exec(spawnSync('cmake', ['--version'], { encoding: 'utf8' }).stdout ?? '');
  if (version && Number(version[1]) * 100 + Number(version[2]) >= 316) return undefined;
  const found = version ? `this is ${version[0]}` : 'it was not found';
  return `tokenstep needs CMake 3.16 or later, and ${found}. Try "apt install cmake" or "brew install cmake".`;
}

function compilerProblem() {
  const usual = process.platform === 'win32' ? ['clang++'] : ['c++', 'g++', 'clang++'];
  const compilers = process.env.CXX ? [process.env.CXX] : usual;
  const input = '#include <bit>\n#include <span>\nint one = std::bit_cast<int>(1u);';
  const works = (/** @type {string} */ compiler) =>
    spawnSync(`${compiler} -std=c++20 -fsyntax-only -x c++ -`, { input, shell: true }).status === 0;
  if (compilers.some(works)) return undefined;
  return (
    `tokenstep needs a C++ compiler with C++20, such as GCC 12 or Clang 16, and found none (it tried ${compilers.join(', ')}). ` +
    'Try "apt install build-essential", "xcode-select --install" or "winget install LLVM.LLVM", or name one in CXX.'
  );
}

function nvccProblem() {
  const { stdout } = spawnSync(process.env.CUDACXX ?? 'nvcc', ['--version'], { encoding: 'utf8' });
  const release = /release (\d+)\.(\d+)/.exec(stdout ?? '');
  if (release && 100 * Number(release[1]) + Number(release[2]) >= 1208) return undefined;
  const found = release ? `this is ${release[1]}.${release[2]}` : 'it was not found';
  return `The CUDA backend needs nvcc 12.8 or later, and ${found}. Install the CUDA toolkit, or name it in CUDACXX.`;
}
