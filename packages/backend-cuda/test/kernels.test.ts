import { testEmulated } from './emulated';
import { kernelChecks } from './suite';

testEmulated(kernelChecks);
