import type { Operator } from './arithmetic';
import { COMPARISONS } from './compare';
import { syntaxError, tokenize, type Token } from './lexer';
import type { Argument, Expression } from './syntax';
import { Float, type Value } from './values';

const CONSTANTS = new Map<string, Value>(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);

/** From those that bind most loosely to those that bind most tightly. */
const OPERATORS: readonly (readonly Operator[])[] = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];

export const constant = (value: Value): Expression => ({ kind: 'constant', value });

/** Reads a template's tokens, and the expressions among them, with Jinja's precedence. */
export class ExpressionParser {
  private readonly tokens: readonly Token[];
  private index = 0;

  constructor(private readonly source: string) {
    this.tokens = tokenize(source);
  }

  peek(ahead = 0): Token {
    return this.tokens[Math.min(this.index + ahead, this.tokens.length - 1)];
  }

  /** Whether a keyword or a symbol comes next. */
  isNext(word: string, ahead = 0): boolean {
    const { kind, value } = this.peek(ahead);
    return value === word && (kind === 'name' || kind === 'symbol');
  }

  /** Moves past some keywords or symbols if they all come next. */
  accept(...words: string[]): boolean {
    if (!words.every((word, ahead) => this.isNext(word, ahead))) return false;
    this.index += words.length;
    return true;
  }

  expect(word: string): void {
    if (!this.accept(word)) this.unexpected(word);
  }

  /** The value of the next token, which must be of one kind. */
  take(kind: Token['kind']): string {
    if (this.peek().kind !== kind) this.unexpected(kind === 'close' ? 'the end of the tag' : `a ${kind}`);
    return this.tokens[this.index++].value;
  }

  unexpected(wanted: string): never {
    const { kind, value, at } = this.peek();
    return syntaxError(this.source, at, `has ${kind === 'end' ? 'nothing' : value} in place of ${wanted}`);
  }

  /** Items up to a closing bracket, with commas between them and perhaps after the last. */
  list<Item>(closing: string, item: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.accept(closing)) {
      items.push(item());
      if (!this.isNext(closing)) this.expect(',');
    }
    return items;
  }

  /** One item, or a tuple of several that has no brackets of its own. */
  tuple(item = (): Expression => this.expression()): Expression {
    const items = [item()];
    if (!this.isNext(',')) return items[0];
    while (this.accept(',') && !this.isNext(')') && this.peek().kind !== 'close') items.push(item());
    return { kind: 'tuple', items };
  }

  expression(): Expression {
    let then = this.logical();
    while (this.accept('if')) {
      const test = this.logical();
      then = { kind: 'if', test, then, otherwise: this.accept('else') ? this.expression() : undefined };
    }
    return then;
  }

  /** An expression that stops before an `if`. */
  logical(kind: 'or' | 'and' = 'or'): Expression {
    const operand = (): Expression => (kind === 'or' ? this.logical('and') : this.negation());
    let left = operand();
    while (this.accept(kind)) left = { kind, left, right: operand() };
    return left;
  }

  /** A value with its attributes, items and calls. */
  postfix(): Expression {
    for (let owner = this.primary(); ;) {
      if (this.accept('(')) owner = { kind: 'call', callee: owner, args: this.arguments() };
      else if (this.accept('[')) owner = this.subscript(owner);
      else if (!this.accept('.')) return owner;
      else if (this.peek().kind === 'integer') owner = { kind: 'item', owner, key: this.primary() };
      else owner = { kind: 'attribute', owner, name: this.take('name') };
    }
  }

  /** A filter's name and arguments. */
  filter(of: Expression): Expression {
    return { kind: 'filter', of, name: this.take('name'), args: this.accept('(') ? this.arguments() : [] };
  }

  private negation(): Expression {
    if (this.accept('not')) return { kind: 'not', of: this.negation() };
    const first = this.operation(0);
    const rest: [string, Expression][] = [];
    for (let operator; (operator = [...COMPARISONS.keys()].find((each) => this.accept(...each.split(' '))));)
      rest.push([operator, this.operation(0)]);
    return rest.length === 0 ? first : { kind: 'compare', first, rest };
  }

  private operation(level: number): Expression {
    if (level === OPERATORS.length) return this.filtered();
    let left = this.operation(level + 1);
    for (let operator; (operator = OPERATORS[level].find((each) => this.accept(each)));)
      left = { kind: 'operator', operator, left, right: this.operation(level + 1) };
    return left;
  }

  private filtered(): Expression {
    for (let of = this.signed(); ;) {
      if (this.accept('|')) of = this.filter(of);
      else if (this.accept('is', 'not')) of = { kind: 'not', of: this.test(of) };
      else if (this.accept('is')) of = this.test(of);
      else return of;
    }
  }

  private signed(): Expression {
    const operator = OPERATORS[0].find((sign) => this.accept(sign));
    return operator ? { kind: 'operator', operator, left: constant(0), right: this.signed() } : this.postfix();
  }

  /** A test's one argument needs no parentheses, as in `is divisibleby 3`. */
  private test(of: Expression): Expression {
    const name = this.take('name');
    if (this.accept('(')) return { kind: 'test', of, name, args: this.arguments() };
    const { kind } = this.peek();
    const isValue = ['name', 'string', 'integer', 'float'].includes(kind) || this.isNext('[') || this.isNext('{');
    const hasArgument = isValue && !['if', 'else', 'or', 'and'].some((word) => this.isNext(word));
    return { kind: 'test', of, name, args: hasArgument ? [{ value: this.postfix() }] : [] };
  }

  private arguments(): Argument[] {
    return this.list(')', () => {
      let name = ['*', '**'].find((spread) => this.accept(spread));
      if (name === undefined && this.isNext('=', 1)) {
        name = this.take('name');
        this.expect('=');
      }
      return { name, value: this.expression() };
    });
  }

  private subscript(owner: Expression): Expression {
    const bounds: (Expression | undefined)[] = [];
    do bounds.push(this.isNext(':') || this.isNext(']') ? undefined : this.expression());
    while (bounds.length < 3 && this.accept(':'));
    const key = bounds.length === 1 ? (bounds[0] ?? this.unexpected('a key')) : undefined;
    this.expect(']');
    return key ? { kind: 'item', owner, key } : { kind: 'slice', owner, bounds };
  }

  private primary(): Expression {
    const { kind } = this.peek();
    if (kind === 'name') {
      const name = this.take(kind);
      return CONSTANTS.has(name) ? constant(CONSTANTS.get(name)) : { kind, name };
    }
    if (kind === 'integer' || kind === 'float') {
      const number = Number(this.take(kind).replaceAll('_', ''));
      return constant(kind === 'float' ? new Float(number) : number);
    }
    if (kind === 'string') {
      let text = '';
      while (this.peek().kind === kind) text += this.take(kind);
      return constant(text);
    }
    if (this.accept('[')) return { kind: 'list', items: this.list(']', () => this.expression()) };
    if (this.accept('{')) return { kind: 'dict', entries: this.list('}', () => this.entry()) };
    if (this.accept('(', ')')) return { kind: 'tuple', items: [] };
    if (!this.accept('(')) this.unexpected('a value');
    const inner = this.tuple();
    this.expect(')');
    return inner;
  }

  private entry(): [Expression, Expression] {
    const key = this.expression();
    this.expect(':');
    return [key, this.expression()];
  }
}
