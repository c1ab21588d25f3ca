import { testEmulated } from './emulated';
import { modelChecks } from './suite';

testEmulated(modelChecks);
