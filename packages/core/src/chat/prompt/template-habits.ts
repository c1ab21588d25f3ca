import type { ChatOptions, Message, Tool, ToolCall } from '../../contract/chat';
import type { Tokenizer } from '../../contract/tokenizer';
import { TokenstepError } from '../../errors';
import { openingOf } from '../format/pattern';
import { resolveToolFormat } from '../format/reply-format';
import { KNOWN_MARKERS, type ReplyMarkers } from '../format/reply-markers';
import { TOOL_FORMATS, type ToolFormat } from '../format/tool-formats';
import { writeCalls } from '../format/write-calls';

/** What a chat template does with each part of a conversation. A part that it refuses counts as left out. */
export interface TemplateHabits {
  readonly listsTools: boolean;
  readonly showsCalls: boolean;
  readonly showsParallelCalls: boolean;
  readonly showsCallsAfterText: boolean;
  /** Whether a message may have calls along with both thinking and text. */
  readonly takesThinkingAndText: boolean;
  readonly showsResults: boolean;
  readonly showsSystem: boolean;
  /** Whether it still does when the conversation ends with a tool's result. */
  readonly showsSystemWithResults: boolean;
  /** Whether there may be more system messages than the first. */
  readonly showsLaterSystem: boolean;
  readonly takesEmptyAnswer: boolean;
  /** Whether every answer must have thinking, if only an empty one. */
  readonly needsThinking: boolean;
  /** Absent if the template has tools in a syntax that is not built in. */
  readonly toolFormat?: ToolFormat;
  /** Absent if the model does not think. */
  readonly markers?: ReplyMarkers;
}

/** For a template that fails on the plainest chat, perhaps for want of a variable. Nothing is changed for it. */
const UNKNOWN_HABITS: TemplateHabits = {
  listsTools: true,
  showsCalls: true,
  showsParallelCalls: true,
  showsCallsAfterText: true,
  takesThinkingAndText: true,
  showsResults: true,
  showsSystem: true,
  showsSystemWithResults: true,
  showsLaterSystem: true,
  takesEmptyAnswer: true,
  needsThinking: false,
};

/** The formats of models whose templates list tools and yet leave calls out. The first word of a call gives each away. */
const UNWRITTEN_FORMATS: readonly ToolFormat[] = ['granite', 'lfm2', 'kimi-k2', 'qwen-json'];

// The samples have texts that no template has of its own.
const parameters = { type: 'object', properties: { key: { type: 'string', description: 'A key' } }, required: ['key'] };
const TOOLS: Tool[] = ['sample_one', 'sample_two'].map((name) => ({ name, description: 'Sample tool', parameters }));
const CALLS: ToolCall[] = ['one', 'two'].map((word, index) => ({
  id: `call0000${index}`,
  name: `sample_${word}`,
  arguments: { key: `argument_${word}` },
}));
const QUESTION = say('user', 'Sample question');

function say(role: string, content: string, more?: Partial<Message>): Message {
  return { role, content, ...more };
}

function calling(toolCalls: ToolCall[], more?: Partial<Message>): Message[] {
  const results = toolCalls.map(({ id, name }) => say('tool', 'Sample result', { toolCallId: id, name }));
  return [QUESTION, say('assistant', '', { toolCalls, ...more }), ...results];
}

/** An answer with no thinking gets an empty one. */
export function withThinking(message: Message): Message {
  return message.role === 'assistant' ? { ...message, thinking: message.thinking ?? '' } : message;
}

const knownHabits = new WeakMap<Tokenizer, TemplateHabits>();

/** Found once for each tokenizer, by rendering sample conversations. */
export function habitsOf(tokenizer: Tokenizer): TemplateHabits {
  const habits = knownHabits.get(tokenizer) ?? probeTemplate(tokenizer);
  knownHabits.set(tokenizer, habits);
  return habits;
}

function probeTemplate(tokenizer: Tokenizer): TemplateHabits {
  /** Empty if the template refuses. */
  function renderAsGiven(messages: readonly Message[], options?: ChatOptions): string {
    try {
      return tokenizer.decode(tokenizer.encodeChat(messages, { ...options, adapt: false }));
    } catch (error) {
      if (error instanceof TokenstepError && error.code === 'CHAT_TEMPLATE') return '';
      throw error;
    }
  }
  const isTaken = (answer: Message): boolean => renderAsGiven([QUESTION, answer, QUESTION]) !== '';
  const needsThinking = !isTaken(say('assistant', 'Yes')) && isTaken(withThinking(say('assistant', 'Yes')));
  const render: typeof renderAsGiven = (messages, options) =>
    renderAsGiven(needsThinking ? messages.map(withThinking) : messages, options);
  const isToken = (text: string): boolean => tokenizer.encode(text, { bos: false, parseSpecial: true }).length === 1;
  const has = (text: string, ...parts: string[]): boolean => parts.every((part) => text.includes(part));

  const withTools = { tools: TOOLS };
  const asked = render([QUESTION], withTools);
  if (asked === '' && render([QUESTION]) === '') return UNKNOWN_HABITS;
  const calledWith = (more?: Partial<Message>): string => render(calling(CALLS.slice(0, 1), more), withTools);
  const called = calledWith();
  const [first, second, third] = ['first', 'second', 'third'].map((word) => say('system', `Sample ${word} rule`));
  const ruled = render([first, second, QUESTION, say('assistant', 'Yes'), third, QUESTION]);
  const thought = [true, false].map((thinks) => {
    const variables = { enable_thinking: thinks, thinking: thinks };
    const answered = [QUESTION, say('assistant', 'Yes', { thinking: 'Hm' })];
    return render([QUESTION], { variables }) + render(answered, { variables, addGenerationPrompt: false });
  });

  const listsTools = has(asked, 'sample_one');
  const showsSystem = has(render([first, QUESTION]), first.content);
  const ruledCall = render([first, ...calling(CALLS.slice(0, 1))], withTools);
  const showsCalls = has(called, 'argument_one');
  const written = showsCalls ? formatThatWrote(called) : listsTools ? formatHintedAt(asked, isToken) : undefined;
  return {
    listsTools,
    showsCalls,
    showsParallelCalls: has(render(calling(CALLS), withTools), 'argument_one', 'argument_two'),
    showsCallsAfterText: has(calledWith({ content: 'Sample text' }), 'argument_one'),
    takesThinkingAndText: calledWith({ content: 'Sample text', thinking: 'Hm' }) !== '',
    showsResults: has(called, 'Sample result'),
    showsSystem,
    showsSystemWithResults: called === '' ? showsSystem : has(ruledCall, first.content),
    showsLaterSystem: has(ruled, first.content, second.content, third.content),
    takesEmptyAnswer: render([QUESTION, say('assistant', ''), QUESTION]) !== '',
    needsThinking,
    toolFormat: written ?? (listsTools ? undefined : 'generic'),
    markers: markersIn(thought.join(''), isToken),
  };
}

/** The format that writes the sample call as the template did: with the same white space if one does, and the most of it. */
function formatThatWrote(rendered: string): ToolFormat | undefined {
  const candidates = (Object.keys(TOOL_FORMATS) as ToolFormat[]).flatMap((name) => {
    const syntax = resolveToolFormat(name);
    const spellings = [syntax.call, ...syntax.otherCalls];
    return spellings.map((call) => ({ name, text: writeCalls({ ...syntax, call }, CALLS.slice(0, 1)) }));
  });
  candidates.sort((a, b) => b.text.length - a.text.length);
  // Templates count calls from 0 or from 1, and Python has two kinds of quote.
  const plain = (text: string): string => text.replace(/\d+/g, '0').replaceAll("'", '"');
  const unspaced = (text: string): string => plain(text).replace(/\s/g, '');
  const [exact, loose] = [plain, unspaced].map((simplify) => {
    const simplified = simplify(rendered);
    return candidates.find(({ text }) => simplified.includes(simplify(text)));
  });
  // An exact match may be only the inside of the call, such as its JSON without the markers around it.
  const isWhole = exact && loose && unspaced(exact.text).length >= unspaced(loose.text).length;
  return (isWhole ? exact : loose)?.name;
}

function formatHintedAt(instructions: string, isToken: (text: string) => boolean): ToolFormat | undefined {
  const opening = (name: ToolFormat): string => openingOf(TOOL_FORMATS[name].start ?? TOOL_FORMATS[name].call);
  return (
    UNWRITTEN_FORMATS.find((name) => instructions.includes(opening(name))) ??
    UNWRITTEN_FORMATS.find((name) => isToken(opening(name)))
  );
}

/** Some templates drop past thinking and never open it, and then only the vocabulary tells. */
function markersIn(rendered: string, isToken: (text: string) => boolean): ReplyMarkers | undefined {
  const isShown = ({ thinkingStart, thinkingEnd, answerStarts = [] }: ReplyMarkers): boolean =>
    answerStarts.length > 0
      ? rendered.includes(answerStarts[0])
      : rendered.includes(thinkingStart) || rendered.includes(thinkingEnd);
  return (
    KNOWN_MARKERS.find(isShown) ??
    KNOWN_MARKERS.find(({ thinkingEnd, answerStarts }) => !answerStarts && isToken(thinkingEnd))
  );
}
