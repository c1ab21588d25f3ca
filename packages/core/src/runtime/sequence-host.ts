import type { ModelInfo } from '../contract/model';
import type { Runtime } from './runtime';

/** What a sequence needs of its model. */
export interface SequenceHost {
  readonly info: ModelInfo;
  readonly runtime: Runtime;
  checkLive(): void;
}
