import type { Token } from '../../contract/token';
import type { Tokenizer } from '../../contract/tokenizer';
import type { ReplyFormat } from '../format/reply-format';
import { THINK_TAGS, type ReplyMarkers } from '../format/reply-markers';
import { habitsOf } from './template-habits';

/** Enough for a marker and some line breaks, even with a token for each byte. */
const TAIL_TOKENS = 64;

/**
 * Finds the format from how the chat template writes sample conversations, and from how `prompt` ends.
 *
 * @param markers - The model's markers, if they are not among those that are built in.
 */
export function detectReplyFormat(tokenizer: Tokenizer, prompt: readonly Token[], markers?: ReplyMarkers): ReplyFormat {
  const habits = habitsOf(tokenizer);
  const known = markers ?? habits.markers;
  const { thinkingStart, thinkingEnd, answerStarts = [] } = known ?? THINK_TAGS;
  const tail = tokenizer.decode(prompt.slice(-TAIL_TOKENS)).trimEnd();
  // Where thinking is a message of its own, every message ends as it does, and so does every prompt.
  const closers = thinkingEnd === known?.answerEnd ? answerStarts : [thinkingEnd, ...answerStarts];

  let thinking: ReplyFormat['thinking'] = known ? 'optional' : 'none';
  if (tail.endsWith(thinkingStart.trim())) thinking = 'open';
  else if (closers.some((marker) => tail.endsWith(marker))) thinking = 'none';
  return {
    ...(habits.toolFormat && { toolFormat: habits.toolFormat }),
    thinking,
    ...(known && known !== THINK_TAGS && { markers: known }),
  };
}
