import { testEmulated } from './emulated';
import { conformanceChecks } from './suite';

testEmulated(conformanceChecks);
