export type { Counters } from '@tokenstep/core';
