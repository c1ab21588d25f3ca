// The ready-made loop, in the order in which things happen: prompt, step, sample, accept, stop and emit.
//
// Every token is written once, into the log. The model's sequence and the caller's output both follow the log:
//
//   | prompt | final tokens, which the caller has | pending tokens, which may yet be taken back |
import type { Choice } from '../decoding/decoder-types';
import type { Completion } from './completion';
import type { HookAction } from './hooks';
import type { Ending } from './output';
import type { StreamChunk } from './result';

/** Gives one chunk for each step of a completion. The last has the result. */
export async function* runLoop<State>(completion: Completion<State>): AsyncGenerator<StreamChunk, void, undefined> {
  const { request, log, sequence, decoder, hooks, guard, resumption, output, recorder } = completion;
  const { signal, keepPartial, tokenHealing } = request.options;
  const goesOn = (): boolean => !output.ending && log.room > 0;

  try {
    // Prompt. The log begins with it, and the first step evaluates whatever part of it the sequence lacks.
    if (!hooks.isEmpty) obey(await hooks.beforePrompt());

    while (goesOn()) {
      // The caller already has the tokens of a resumed generation, so the steps that go through them give no chunk.
      const isResuming = resumption.isUnfinished;
      const isReplaying = resumption.isReplaying;

      // Step. One call of the model gives one choice, or several if it verifies a draft.
      const choices = (await resumption.replayWithoutModel()) ?? (await step());

      // Sample. Each choice is sampled only when it is taken, so leaving this loop discards the rest of a draft.
      for (const choice of choices) {
        if (isReplaying) {
          log.append(choice);
          emit(log.pending.length);
          continue;
        }
        const action = hooks.isEmpty ? undefined : await hooks.onToken(choice, log.generated, output.text);
        if (action) {
          obey(action);
          break;
        }
        if (!accept(choice)) break;
      }

      log.forgetOutOfSight();
      if (goesOn() && !isResuming) yield completion.takeChunk();
    }
    // Unless it has stopped already, it has run out of room.
    stop({ finishReason: 'length' });
  } catch (error) {
    const isAborted = signal?.aborted === true && error === signal.reason;
    if (!isAborted || !keepPartial) throw error;
    output.end({ finishReason: 'aborted' });
  }
  yield completion.takeChunk();

  /** Evaluates the tokens that the model has not seen, and any draft after them. */
  async function step(): Promise<Iterable<Choice<State>>> {
    signal?.throwIfAborted();
    const unseen = log.unseenBy(sequence, recorder);
    const keptTokens = sequence.tokens.length;
    const { state, recentSignals = [] } = log.latest;
    const choices = await decoder.step(unseen, {
      maxTokens: log.roomInWindow,
      context: { ...log.historyLayout, seed: request.seed, state, completion: completion.index, tokenHealing },
      recentSignals,
      allowed: log.allowedNext,
      banned: guard.bannedAt(log.generated),
      forced: resumption.nextTokens(),
      signal,
    });
    completion.noteReuse(keptTokens + sequence.reusedRows);
    return choices;
  }

  /** Accept. Adds a sampled token to the log, and returns whether the rest of the step's choices still hold. */
  function accept(choice: Choice<State>): boolean {
    if (request.stopTokens.includes(choice.token)) {
      stop({ finishReason: 'stop', stoppedBy: choice.token });
      return false;
    }
    log.append(choice);

    // Tokens that may begin a banned phrase stay pending. If the phrase is completed, they are taken back.
    const { clearTokens, isBanned } = guard.judge(log);
    if (isBanned) {
      log.takeBack(clearTokens);
      return false;
    }
    emit(clearTokens);
    return !output.ending;
  }

  /** Does what a hook asked for, in place of the token that it was shown. */
  function obey(action: HookAction | undefined): void {
    if (action?.stop) stop({ finishReason: 'stop' });
    if (action?.stop || !action?.inject) return;

    const tokens = hooks.tokensOf(action.inject);
    // Injected tokens are final, and so must be those before them. They follow the whole prompt, even under healing.
    emit(log.pending.length);
    log.restorePrompt();
    if (!log.canInject(tokens.length)) stop({ finishReason: 'length' });
    if (output.ending) return;
    log.inject(tokens);
    output.noteInjection({ index: log.finalGenerated, tokens });
  }

  /** Stop. Nothing can complete a banned phrase any more, so the pending tokens are final. */
  function stop(ending: Ending): void {
    emit(log.pending.length);
    output.end(ending);
  }

  /** Emit. Makes pending tokens final and turns them into text, in which a stop string may end the output. */
  function emit(count: number): void {
    for (let left = count; left > 0 && !output.ending; left--) {
      const index = log.finalGenerated;
      const choice = log.finalizeNext();
      const promptBytes = log.promptBytesIn(index);
      guard.noteFinal(choice.token, index, promptBytes);
      const isResumed = resumption.confirm(choice.token, index);
      if (!isResumed) recorder.token(choice, index);
      output.push(choice, promptBytes);
      if (isResumed) output.skipChunk();
    }
  }
}
