import { calculate, concatenate } from './arithmetic';
import { COMPARISONS } from './compare';
import { applyFilter } from './filters';
import { getAttribute, getItem, getSlice, pairsOf } from './members';
import { STEP, type Meter } from './meter';
import { passesTest } from './predicates';
import { str } from './print';
import type { Argument, Block, Expression, ForLoop, Macro, Statement } from './syntax';
import { Arguments, fail, isTrue, Items, keyOf, Namespace, textOf, typeName } from './values';
import type { Callable, Dict, Value } from './values';

/** A loop's body, a macro and a captured block each have a scope, so what they set is lost when they end. */
export interface Scope {
  readonly variables: Map<string, Value>;
  readonly outer?: Scope;
}

/** What a statement asks of the loop around it. */
type Jump = 'break' | 'continue' | undefined;

const within = (outer: Scope): Scope => ({ variables: new Map(), outer });

/** Renders a parsed template, once. */
export class Interpreter {
  /** What the innermost capture has printed so far. */
  private output = '';

  constructor(private readonly meter: Meter) {}

  /** What some statements print. */
  capture(body: Block, outer: Scope): string {
    const before = this.output;
    this.output = '';
    if (this.run(body, within(outer))) fail('break or continue stands outside a loop');
    const printed = this.output;
    this.output = before;
    return printed;
  }

  private run(block: Block, scope: Scope): Jump {
    this.meter.enter();
    for (const statement of block) {
      const jump = this.execute(statement, scope);
      if (jump) return this.meter.leave(jump);
    }
    return this.meter.leave<Jump>(undefined);
  }

  private execute(statement: Statement, scope: Scope): Jump {
    const { meter } = this;
    switch (statement.kind) {
      case 'print': {
        const text = meter.read(str(meter, this.evaluate(statement.value, scope)));
        this.output = concatenate(meter, this.output, text);
        return undefined;
      }
      case 'set':
        this.assign(statement.target, this.evaluate(statement.value, scope), scope);
        return undefined;
      case 'if': {
        const branch = statement.branches.find(({ test }) => isTrue(this.evaluate(test, scope)));
        return branch && this.run(branch.body, scope);
      }
      case 'scope':
        return this.run(statement.body, within(scope));
      case 'for':
        return this.loop(statement, scope);
      default:
        return statement.kind;
    }
  }

  private loop({ target, items: source, filter, body, otherwise }: ForLoop, scope: Scope): Jump {
    const scopeOf = (item: Value): Scope => {
      const inner = within(scope);
      this.assign(target, item, inner);
      return inner;
    };
    const all = this.meter.iterate(this.evaluate(source, scope));
    const items = filter ? all.filter((item) => isTrue(this.evaluate(filter, scopeOf(item)))) : all;
    if (items.length === 0) return this.run(otherwise, within(scope));

    const { length } = items;
    let index = 0;
    const cycle: Callable = ({ positional }) => positional[index % positional.length];
    const loop = new Map<string, Value>(Object.entries({ length, cycle, depth: 1, depth0: 0 }));
    for (; index < length; index++) {
      this.meter.spend(4 * STEP);
      loop.set('index0', index).set('index', index + 1);
      loop.set('revindex0', length - index - 1).set('revindex', length - index);
      loop.set('first', index === 0).set('last', index === length - 1);
      loop.set('previtem', index > 0 ? items[index - 1] : undefined).set('nextitem', items[index + 1]);
      const inner = scopeOf(items[index]);
      inner.variables.set('loop', new Namespace(loop));
      if (this.run(body, inner) === 'break') break;
    }
    return undefined;
  }

  private assign(target: Expression, value: Value, scope: Scope): void {
    if (target.kind === 'name') {
      scope.variables.set(target.name, value);
    } else if (target.kind === 'tuple') {
      const items = this.meter.iterate(value);
      if (items.length !== target.items.length)
        fail(`${target.items.length} variables cannot take ${items.length} values`);
      target.items.forEach((each, index) => this.assign(each, items[index], scope));
    } else {
      const owner = target.kind === 'attribute' ? this.evaluate(target.owner, scope) : undefined;
      if (target.kind !== 'attribute' || !(owner instanceof Namespace))
        fail('it sets what is no variable, and no attribute of a namespace');
      owner.attributes.set(target.name, value);
    }
  }

  private evaluate(expression: Expression, scope: Scope): Value {
    this.meter.enter();
    return this.meter.leave(this.valueOf(expression, scope));
  }

  private valueOf(node: Expression, scope: Scope): Value {
    const { meter } = this;
    switch (node.kind) {
      case 'constant':
        return node.value;
      case 'name':
        return this.lookUp(node.name, scope);
      case 'list':
      case 'tuple': {
        const items = node.items.map((item) => this.evaluate(item, scope));
        return node.kind === 'list' ? items : new Items(node.kind, items);
      }
      case 'dict':
        return toDict(
          meter,
          node.entries.map((entry) => entry.map((part) => this.evaluate(part, scope))),
        );
      case 'attribute':
        return getAttribute(meter, this.evaluate(node.owner, scope), node.name);
      case 'item':
        return getItem(meter, this.evaluate(node.owner, scope), this.evaluate(node.key, scope));
      case 'slice': {
        const owner = this.evaluate(node.owner, scope);
        return getSlice(meter, owner, new Arguments(node.bounds.map((bound) => bound && this.evaluate(bound, scope))));
      }
      case 'call': {
        const callee = this.evaluate(node.callee, scope);
        if (typeof callee === 'function') return callee(this.argumentsOf(node.args, scope));
        return fail(`it calls ${'name' in node.callee ? node.callee.name : 'something'}, which is ${typeName(callee)}`);
      }
      case 'filter':
        return applyFilter(meter, node.name, this.evaluate(node.of, scope), this.argumentsOf(node.args, scope));
      case 'test':
        return passesTest(
          meter,
          node.name,
          this.evaluate(node.of, scope),
          this.argumentsOf(node.args, scope).positional[0],
        );
      case 'not':
        return !isTrue(this.evaluate(node.of, scope));
      case 'and':
      case 'or': {
        const left = this.evaluate(node.left, scope);
        return isTrue(left) === (node.kind === 'or') ? left : this.evaluate(node.right, scope);
      }
      case 'operator':
        return calculate(meter, node.operator, this.evaluate(node.left, scope), this.evaluate(node.right, scope));
      case 'compare': {
        let left = this.evaluate(node.first, scope);
        for (const [operator, operand] of node.rest) {
          const right = this.evaluate(operand, scope);
          if (!COMPARISONS.get(operator)?.(meter, left, right)) return false;
          left = right;
        }
        return true;
      }
      case 'if': {
        const chosen = isTrue(this.evaluate(node.test, scope)) ? node.then : node.otherwise;
        return chosen && this.evaluate(chosen, scope);
      }
      case 'block':
        return this.capture(node.body, scope);
      case 'macro':
        return (args) => this.callMacro(node, args, scope);
    }
  }

  private lookUp(name: string, innermost: Scope): Value {
    for (let scope: Scope | undefined = innermost; scope; scope = scope.outer) {
      if (scope.variables.has(name)) return scope.variables.get(name);
      this.meter.spend(1);
    }
    return undefined;
  }

  private argumentsOf(args: readonly Argument[], scope: Scope): Arguments {
    const positional: Value[] = [];
    const named = new Map<string, Value>();
    for (const { name, value: expression } of args) {
      const value = this.evaluate(expression, scope);
      if (name === undefined) positional.push(value);
      else if (name === '*') for (const item of this.meter.iterate(value)) positional.push(item);
      else if (name !== '**') named.set(name, value);
      else if (!(value instanceof Map)) fail(`** takes a dict, not ${typeName(value)}`);
      else for (const { items } of pairsOf(this.meter, value)) named.set(str(this.meter, items[0]), items[1]);
    }
    return new Arguments(positional, named);
  }

  private callMacro({ parameters, body }: Macro, args: Arguments, definedIn: Scope): string {
    this.meter.spend(STEP * (4 + parameters.length));
    const scope = within(definedIn);
    const unnamed: Dict = new Map(args.named);
    parameters.forEach(({ name, byDefault }, index) => {
      const isGiven = index < args.positional.length || args.named.has(name);
      scope.variables.set(name, isGiven ? args.get(index, name) : byDefault && this.evaluate(byDefault, scope));
      unnamed.delete(name);
    });
    const extras = {
      caller: args.named.get('caller'),
      varargs: new Items('tuple', args.positional.slice(parameters.length)),
      kwargs: unnamed,
    };
    unnamed.delete('caller');
    for (const [name, value] of Object.entries(extras))
      if (value !== undefined && !scope.variables.has(name)) scope.variables.set(name, value);
    return this.capture(body, scope);
  }
}

/** A dict of some pairs, each a key and a value. */
export function toDict(meter: Meter, pairs: readonly (readonly Value[])[]): Dict {
  const dict: Dict = new Map();
  for (const [given, value] of pairs) {
    const key = keyOf(given);
    meter.read(textOf(given) ?? '');
    dict.set(key === undefined ? fail(`${typeName(given)} cannot be a key`) : key, value);
  }
  return dict;
}
