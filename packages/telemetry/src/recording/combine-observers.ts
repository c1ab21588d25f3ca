import { invalidArgument } from '@tokenstep/core/authoring';
import type { Observer } from '../observer';

const METHODS = ['onStart', 'onPhase', 'onToken', 'onProfile'] as const;

/** One observer that tells them all, and never throws. It lacks the methods that none of them has. */
export function combineObservers(given: unknown, onError?: (error: unknown) => void): Observer {
  const observers = checkObservers(given);
  const report = (error: unknown): void => contain(() => onError?.(error));
  const combined: Observer = {};
  for (const method of METHODS) {
    const listeners = observers.flatMap((observer) => observer[method]?.bind(observer) ?? []);
    if (listeners.length === 0) continue;
    combined[method] = (...records: unknown[]) => {
      for (const listener of listeners) contain(() => Reflect.apply(listener, undefined, records), report);
    };
  }
  return combined;
}

function checkObservers(observers: unknown): Observer[] {
  if (!Array.isArray(observers)) throw invalidArgument('observers', 'an array', observers);
  return observers.map((observer: Observer | null | undefined, index) => {
    if (observer && METHODS.some((method) => typeof observer[method] === 'function')) return observer;
    throw invalidArgument(`observers[${index}]`, `an object with one of ${METHODS.join(', ')}`, observer);
  });
}

/** Lets neither a throw nor a rejection escape. */
function contain(call: () => unknown, report: (error: unknown) => void = () => undefined): void {
  try {
    const result = call();
    if (result !== undefined) Promise.resolve(result).catch(report);
  } catch (error) {
    report(error);
  }
}
