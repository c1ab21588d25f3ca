import { LOAD_OPTIONS, type Backend, type LoadOptions } from '../contract/backend';
import type { Model } from '../contract/model';
import { checkInteger, TokenstepError } from '../errors';
import { checkOptionNames } from '../option-names';
import { createModel } from '../runtime/create-model';
import { byteTokenizer, STOP_TOKEN, VOCAB_SIZE } from './byte-tokenizer';
import { scriptedEngine } from './scripted-engine';
import type { Script, ScriptedOptions } from './scripted-options';

/**
 * A backend with no weights and no native code, for testing loops, samplers and servers. Its models have a token for
 * each byte, and {@link STOP_TOKEN}. `load` ignores its source.
 */
export function scriptedBackend(options: ScriptedOptions = {}): Backend {
  const { contextLength: limit = options.memory === 'recurrent' ? Infinity : 4096 } = options;
  const load = ({ contextLength = limit, scheduler, mtp = false, draftHead }: LoadOptions): Model => {
    if (contextLength !== limit) checkInteger('contextLength', contextLength, 1, limit);
    if (mtp && !options.head) {
      throw new TokenstepError('UNSUPPORTED_MODEL', 'The scripted model has no prediction head: give it a `head`.');
    }
    if (draftHead !== undefined)
      throw new TokenstepError('UNSUPPORTED_MODEL', 'The scripted model takes no draftHead: give it a `head`.');
    const sizes = { vocabSize: VOCAB_SIZE, contextLength, parameters: 0, weightBytes: 0, stepBytes: 0 };
    const info = { architecture: 'scripted', fingerprint: 'scripted', stopTokens: [STOP_TOKEN], ...sizes };
    return createModel(
      scriptedEngine({ ...options, head: mtp ? options.head : undefined }),
      info,
      byteTokenizer,
      scheduler,
    );
  };
  return {
    name: 'scripted',
    load: (_, how = {}) =>
      Promise.resolve().then(() => {
        checkOptionNames('load', how, LOAD_OPTIONS);
        how.signal?.throwIfAborted();
        return load(how);
      }),
  };
}

/** A script that answers `text` and stops, after any prompt that ends with `cue`. The default cue suits any chat. */
export function reply(text: string, cue = 'assistant: '): Script {
  const [answer, marker] = [text, cue].map((part) => byteTokenizer.encode(part));
  return (history) => {
    for (let start = history.length; start >= marker.length; start--) {
      const followsCue = marker.every((token, index) => history[start - marker.length + index] === token);
      if (followsCue) return answer.at(history.length - start) ?? STOP_TOKEN;
    }
    return undefined;
  };
}
