import { LIMITS } from '../limits';
import { constant, ExpressionParser } from './expression-parser';
import type { Block, Expression, Macro, Statement } from './syntax';
import { fail } from './values';

/** The statements of a template. It has those of Jinja that need no other file, and `generation` from `transformers`. */
export function parseTemplate(source: string): Block {
  const input = new ExpressionParser(source);

  /** The statements up to a tag that begins with one of `ends`, or to the end if there are none. It stops at that word. */
  function block(...ends: string[]): Block {
    const statements: Statement[] = [];
    for (;;) {
      const { kind } = input.peek();
      if (kind === 'end') return ends.length === 0 ? statements : input.unexpected(ends[ends.length - 1]);
      if (kind === 'text') {
        statements.push({ kind: 'print', value: constant(input.take(kind)) });
        continue;
      }
      const isPrint = input.take('open') === '{{';
      if (!isPrint && ends.some((end) => input.isNext(end))) return statements;
      statements.push(isPrint ? { kind: 'print', value: input.tuple() } : statement());
      input.take('close');
    }
  }

  /** The rest of a tag, and the block after it. Python's colon may come first. */
  function opened(...ends: string[]): Block {
    input.accept(':');
    input.take('close');
    return block(...ends);
  }

  function bodyUntil(end: string): Block {
    const body = opened(end);
    input.expect(end);
    return body;
  }

  function statement(): Statement {
    if (input.accept('if')) return conditional();
    if (input.accept('for')) return forLoop();
    if (input.accept('set')) return assignment();
    if (input.accept('break')) return { kind: 'break' };
    if (input.accept('continue')) return { kind: 'continue' };
    if (input.accept('generation')) return { kind: 'scope', body: bodyUntil('endgeneration') };
    if (input.accept('filter')) return { kind: 'print', value: filteredBlock('endfilter', true) };
    if (input.accept('with')) return withBlock();
    if (input.accept('call')) return callBlock();
    if (!input.accept('macro')) return input.unexpected('a statement');
    const target = { kind: 'name', name: input.take('name') } as const;
    return { kind: 'set', target, value: { kind: 'macro', parameters: parameters(), body: bodyUntil('endmacro') } };
  }

  function conditional(): Statement {
    const branches = [];
    do branches.push({ test: input.tuple(), body: opened('elif', 'else', 'endif') });
    while (input.accept('elif'));
    if (input.accept('else')) branches.push({ test: constant(true), body: opened('endif') });
    input.expect('endif');
    return { kind: 'if', branches };
  }

  function forLoop(): Statement {
    const variables = target();
    input.expect('in');
    const items = input.tuple(() => input.logical());
    const filter = input.accept('if') ? input.expression() : undefined;
    const body = opened('else', 'endfor');
    const otherwise = input.accept('else') ? opened('endfor') : [];
    input.expect('endfor');
    return { kind: 'for', target: variables, items, filter, body, otherwise };
  }

  function target(): Expression {
    const variables = input.tuple(() => input.postfix());
    if (variables.kind === 'tuple') checkCount(variables.items);
    return variables;
  }

  function assignment(): Statement {
    return { kind: 'set', target: target(), value: input.accept('=') ? input.tuple() : filteredBlock('endset', false) };
  }

  /** The filters come before the block that they apply to. */
  function filteredBlock(end: string, startsWithFilter: boolean): Expression {
    const printed = { kind: 'block' as const, body: [] as Block };
    let value: Expression = startsWithFilter ? input.filter(printed) : printed;
    while (input.accept('|')) value = input.filter(value);
    printed.body = bodyUntil(end);
    return value;
  }

  function withBlock(): Statement {
    const assignments: Statement[] = [];
    while (input.peek().kind !== 'close') {
      const variable = input.postfix();
      input.expect('=');
      assignments.push({ kind: 'set', target: variable, value: input.expression() });
      input.accept(',');
    }
    return { kind: 'scope', body: [...assignments, ...bodyUntil('endwith')] };
  }

  /** The block becomes a macro, which the call passes as `caller`. */
  function callBlock(): Statement {
    const ofCaller = input.isNext('(') ? parameters() : [];
    const call = input.postfix();
    if (call.kind !== 'call') return input.unexpected('a call');
    const caller: Macro = { kind: 'macro', parameters: ofCaller, body: bodyUntil('endcall') };
    return { kind: 'print', value: { ...call, args: [...call.args, { name: 'caller', value: caller }] } };
  }

  function parameters(): Macro['parameters'] {
    input.expect('(');
    return checkCount(
      input.list(')', () => ({
        name: input.take('name'),
        byDefault: input.accept('=') ? input.expression() : undefined,
      })),
    );
  }

  return block();
}

function checkCount<List extends readonly unknown[]>(names: List): List {
  if (names.length > LIMITS.templateNames) fail(`a macro or a loop has more than ${LIMITS.templateNames} variables`);
  return names;
}
