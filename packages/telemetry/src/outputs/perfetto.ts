import { titleOf, type Trace, type TracedGeneration } from './trace';

/**
 * A trace as JSON in the Trace Event format, which https://ui.perfetto.dev opens. Each generation is a process, with a
 * track for its phases, one for its tokens, and a graph of their entropy.
 */
export function formatPerfetto(trace: Trace): string {
  const traceEvents = trace.generations.flatMap((traced, index) =>
    eventsOf(traced).map((event) => ({ ...event, pid: index + 1 })),
  );
  return JSON.stringify({ traceEvents, displayTimeUnit: 'ms', otherData: { droppedRecords: trace.dropped } });
}

const [PHASES, TOKENS] = [1, 2];

function eventsOf({ generation, slices, tokens, profile }: TracedGeneration): object[] {
  // Whole microseconds, so that rounding cannot make a slice end after the next one begins.
  const at = (ms: number): number => Math.round(1000 * (generation.startedAt + ms));
  const slice = (name: string, startMs: number, endMs: number, args?: object): object => {
    return { ph: 'X', tid: PHASES, name, ts: at(startMs), dur: at(endMs) - at(startMs), args };
  };
  return [
    { ph: 'M', name: 'process_name', args: { name: titleOf(generation) } },
    { ph: 'M', tid: PHASES, name: 'thread_name', args: { name: 'phases' } },
    { ph: 'M', tid: TOKENS, name: 'thread_name', args: { name: 'tokens' } },
    slice('generation', 0, profile?.totalMs ?? slices.at(-1)?.endMs ?? 0, profile ?? { generation }),
    ...slices.map(({ phase, startMs, endMs }) => slice(phase, startMs, endMs)),
    ...tokens.flatMap((token) => [
      { ph: 'i', s: 't', tid: TOKENS, name: 'token', ts: at(token.endMs), args: token },
      ...(token.signals
        ? [{ ph: 'C', name: 'entropy', ts: at(token.endMs), args: { nats: token.signals.entropy } }]
        : []),
    ]),
  ];
}
