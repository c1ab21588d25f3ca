import type { Model, ModelInfo } from '../contract/model';
import type { Tokenizer } from '../contract/tokenizer';
import { invalidArgument, TokenstepError } from '../errors';
import type { Engine } from './engine';
import { PagePool } from './page-pool';
import { PageTable } from './page-table';
import { PagedSequence, type SequenceHost } from './paged-sequence';
import { Scheduler } from './scheduler';

/** For authors of backends: a model that keeps the whole contract, on top of an engine that only computes. */
export function createModel(engine: Engine, info: ModelInfo, tokenizer: Tokenizer): Model {
  let disposal: Promise<void> | undefined;
  const scheduler = new Scheduler(engine);
  const pool = new PagePool(engine.pageTokens, (pages) => {
    if (!disposal) engine.freePages(pages);
  });
  const host: SequenceHost = {
    info,
    scheduler,
    checkLive() {
      if (disposal) throw new TokenstepError('DISPOSED', 'The model was disposed: load it again.');
    },
  };
  const dispose = (): Promise<void> => (disposal ??= scheduler.idle().then(() => engine.dispose()));

  return {
    info,
    tokenizer,
    createSequence({ priority = 0 } = {}) {
      host.checkLive();
      if (!Number.isFinite(priority)) throw invalidArgument('priority', 'a finite number', priority);
      return new PagedSequence(host, new PageTable(pool), priority);
    },
    cacheUsage() {
      const pages = disposal ? 0 : pool.pagesInUse;
      return { pages, bytes: pages * engine.pageBytes };
    },
    dispose,
    [Symbol.asyncDispose]: dispose,
  };
}
