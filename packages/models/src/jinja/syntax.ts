import type { Operator } from './arithmetic';
import type { Value } from './values';

export type Expression =
  | { readonly kind: 'constant'; readonly value: Value }
  | { readonly kind: 'name'; readonly name: string }
  | { readonly kind: 'list' | 'tuple'; readonly items: readonly Expression[] }
  | { readonly kind: 'dict'; readonly entries: readonly (readonly [Expression, Expression])[] }
  | { readonly kind: 'attribute'; readonly owner: Expression; readonly name: string }
  | { readonly kind: 'item'; readonly owner: Expression; readonly key: Expression }
  | { readonly kind: 'slice'; readonly owner: Expression; readonly bounds: readonly (Expression | undefined)[] }
  | { readonly kind: 'call'; readonly callee: Expression; readonly args: readonly Argument[] }
  | {
      readonly kind: 'filter' | 'test';
      readonly of: Expression;
      readonly name: string;
      readonly args: readonly Argument[];
    }
  | { readonly kind: 'not'; readonly of: Expression }
  | { readonly kind: 'and' | 'or'; readonly left: Expression; readonly right: Expression }
  | { readonly kind: 'operator'; readonly operator: Operator; readonly left: Expression; readonly right: Expression }
  | { readonly kind: 'compare'; readonly first: Expression; readonly rest: readonly (readonly [string, Expression])[] }
  | { readonly kind: 'if'; readonly test: Expression; readonly then: Expression; readonly otherwise?: Expression }
  /** What some statements print, as in `{% set name %}...{% endset %}`. */
  | { readonly kind: 'block'; readonly body: Block }
  | Macro;

/** An argument is named `*` or `**` if it is spread. */
export interface Argument {
  readonly name?: string;
  readonly value: Expression;
}

export interface Macro {
  readonly kind: 'macro';
  readonly parameters: readonly { readonly name: string; readonly byDefault?: Expression }[];
  readonly body: Block;
}

/** A statement's `target` is a name, a tuple of targets, or an attribute of a namespace. */
export type Statement =
  | { readonly kind: 'print'; readonly value: Expression }
  | { readonly kind: 'set'; readonly target: Expression; readonly value: Expression }
  | { readonly kind: 'if'; readonly branches: readonly { readonly test: Expression; readonly body: Block }[] }
  | { readonly kind: 'scope'; readonly body: Block }
  | { readonly kind: 'break' | 'continue' }
  | ForLoop;

export interface ForLoop {
  readonly kind: 'for';
  readonly target: Expression;
  readonly items: Expression;
  readonly filter?: Expression;
  readonly body: Block;
  readonly otherwise: Block;
}

export type Block = readonly Statement[];
