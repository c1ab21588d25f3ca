// Builds the addon of the package in the working directory, or the CMake project in the folder that is given.
import { compileAddon } from './compile-addon.mjs';
import { checkPrerequisites } from './prerequisites.mjs';

checkPrerequisites('cmake', 'compiler');
compileAddon(process.argv[2] ?? '.');
