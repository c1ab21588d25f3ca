import type { Model } from '@tokenstep/core';
import { invalidArgument } from '@tokenstep/core/authoring';
import { ApiError } from './api-error';

/** A request's hold on a model, and on its places in the queue. */
export interface Lease {
  readonly model: Model;
  /** Says that the request has a token. */
  noteRunning(): void;
  /** Only the first call counts. */
  release(): void;
}

interface Entry {
  readonly model: Model;
  /** In seconds since 1970. */
  readonly created: number;
}

interface Hold {
  readonly model: Model;
  readonly name: string;
  readonly choices: number;
  readonly released: Promise<void>;
  isRunning: boolean;
}

/** The models by name, and the requests that hold them. */
export class Roster {
  private readonly entries = new Map<string, Entry>();
  private readonly holds = new Set<Hold>();
  private isDraining = false;

  constructor(private readonly maxQueue: number) {}

  get names(): string[] {
    return [...this.entries.keys()];
  }

  /** The choices that are generating or waiting to. */
  get queued(): number {
    return [...this.holds].reduce((sum, { choices }) => sum + choices, 0);
  }

  /** Those of them whose request has a token. */
  get running(): number {
    return [...this.holds].reduce((sum, { choices, isRunning }) => sum + (isRunning ? choices : 0), 0);
  }

  get models(): Model[] {
    return [...this.entries.values()].map(({ model }) => model);
  }

  /** Takes effect at once. Resolves when no request holds another model under this name. */
  set(name: string, model: Model | undefined): Promise<void> {
    if (model) this.entries.set(name, { model, created: Math.floor(Date.now() / 1000) });
    else this.entries.delete(name);
    return this.released((hold) => hold.name === name && hold.model !== model);
  }

  drain(): Promise<void> {
    this.isDraining = true;
    return this.released(() => true);
  }

  /** Throws 503 if another replica should be asked. */
  checkReady(): void {
    if (this.isDraining) throw new ApiError(503, 'draining', 'The server is shutting down: try again.');
    if (this.entries.size === 0) throw new ApiError(503, 'no_model', 'The server has no model yet: try again.');
  }

  find(name: string): Entry {
    const entry = this.entries.get(name);
    if (entry) return entry;
    const message = `There is no model '${name.slice(0, 100)}': use ${this.names.join(', ') || 'another server'}.`;
    throw new ApiError(404, 'model_not_found', message, 'model');
  }

  admit(name: string, choices: number): Lease {
    this.checkReady();
    const { model } = this.find(name);
    if (this.queued + choices > this.maxQueue) {
      throw new ApiError(429, 'queue_full', `The queue, which holds ${this.maxQueue} choices, is full: try again.`);
    }
    let resolve: () => void;
    const hold = {
      model,
      name,
      choices,
      released: new Promise<void>((settle) => (resolve = settle)),
      isRunning: false,
    };
    this.holds.add(hold);
    const release = (): void => {
      this.holds.delete(hold);
      resolve();
    };
    return { model, release, noteRunning: () => void (hold.isRunning = true) };
  }

  private async released(matches: (hold: Hold) => boolean): Promise<void> {
    await Promise.all([...this.holds].filter(matches).map((hold) => hold.released));
  }
}

export function checkModel(name: string, model: Partial<Model> | undefined): void {
  if (typeof model?.createSequence !== 'function')
    throw invalidArgument(`The model '${name}'`, 'a loaded model', model);
}
