import { checkChoice, checkInteger, checkOptionNames } from '@tokenstep/core/authoring';

/** How long to think, in the words of OpenAI's `reasoning_effort`. */
export type ThinkingEffort = 'minimal' | 'low' | 'medium' | 'high' | 'xhigh';

/** `false` turns thinking off, and anything else turns it on. A model that cannot think just answers. */
export type Thinking =
  | boolean
  | {
      /** The most tokens to think for. After them the thinking is closed, and the model answers. */
      readonly budget?: number;
      /** Stands for one of the {@link THINKING_BUDGETS}, and is told to a chat template that asks for it. */
      readonly effort?: ThinkingEffort;
    };

/** The budget of each effort, in tokens. */
export const THINKING_BUDGETS: Readonly<Record<ThinkingEffort, number>> = {
  minimal: 256,
  low: 1024,
  medium: 4096,
  high: 16384,
  xhigh: Infinity,
};

/** Templates know only the three in the middle. */
const TEMPLATE_EFFORTS = { minimal: 'low', low: 'low', medium: 'medium', high: 'high', xhigh: 'high' };

export interface ThinkingPlan {
  /** Holds whether or not the template heeds the variables. */
  readonly budget: number;
  /** For the template. Families differ in the name of the switch. */
  readonly variables: Readonly<Record<string, boolean>>;
  readonly effort?: string;
}

export function planThinking(thinking: Thinking | undefined): ThinkingPlan {
  if (thinking === undefined) return { budget: Infinity, variables: {} };
  const given = typeof thinking === 'boolean' ? { budget: thinking ? Infinity : 0 } : thinking;
  checkOptionNames('thinking', given, { budget: true, effort: true });
  const { effort } = given;
  if (effort !== undefined) checkChoice('thinking.effort', effort, Object.keys(THINKING_BUDGETS));
  const { budget = THINKING_BUDGETS[effort ?? 'xhigh'] } = given;
  if (budget !== Infinity) checkInteger('thinking.budget', budget, 0);
  const isOn = budget > 0;
  return { budget, variables: { enable_thinking: isOn, thinking: isOn }, effort: effort && TEMPLATE_EFFORTS[effort] };
}
