// The library's interpreter runs no JavaScript of a template's: its values are maps, arrays and strings. But nothing in
// it bounds time or memory. So this counts work, in characters, and counts it beforehand where one operation could
// make much more than it is given. A count, unlike a clock, gives every machine the same answer.
import { Interpreter, type Environment } from '@huggingface/jinja';
import { LIMITS } from '../limits';

/** The work of one node, or of one item, as against one character. */
const STEP = 8;

/** The filters that do something as large as an argument for each item or line. */
const MULTIPLYING = ['indent', 'join', 'map', 'sort', 'tojson'];

interface Value {
  readonly type: string;
  readonly value: unknown;
  readonly builtins: ReadonlyMap<string, Value>;
}

interface Node {
  readonly type: string;
  readonly value?: unknown;
  readonly operator?: { readonly value: string };
  readonly callee?: Node;
  readonly args?: Node[];
  readonly callerArgs?: Node[];
  readonly loopvar?: Node;
}

/** The methods that every node, block and filter passes through. The library's types hide the last two. */
const Library = Interpreter as unknown as new (globals: Environment) => {
  run(program: Node): Value;
  evaluate(node: Node | undefined, scope: Environment): Value;
  renderBlock(statements: Node[], scope: Environment): string;
  applyFilter(operand: Value, filter: Node, scope: Environment): Value;
};

/** Is told the operands of a node so far, each time that one more has been evaluated. */
type Watcher = (operands: Value[]) => void;

export class MeteredInterpreter extends Library {
  private readonly maxWork: number = Infinity;
  private readonly maxLength: number;
  private work = 0;
  /** The nodes that are being evaluated, innermost last. */
  private readonly open: { node?: Node; operands: Value[]; watch?: Watcher }[] = [];

  constructor(globals: Environment) {
    super(globals);
    const input = this.weigh([...globals.variables.values()]);
    const { templateWork, templateText } = LIMITS;
    this.maxWork = templateWork.base + templateWork.perInput * input;
    this.maxLength = templateText.base + templateText.perInput * input;
  }

  override evaluate(node: Node | undefined, scope: Environment): Value {
    const operands: Value[] = [];
    const found = this.within<Value | undefined>(node, operands, this.watcherOf(node), () =>
      super.evaluate(node, scope),
    );
    // The library gives nothing at all for the first item of an empty list.
    let result = found ?? super.evaluate(undefined, scope);
    const [{ value }, parent] = [result, this.open.at(-1)];
    const isLookUp = node?.type === 'Identifier' || node?.type === 'MemberExpression';
    // The engine joins texts without copying them until they are read, and some templates gather a whole chat that way.
    const isUnread = (isLookUp || joins(node)) && (parent?.node?.type === 'Set' || joins(parent?.node));
    if (typeof value === 'string') this.made(value.length, isUnread ? 0 : 1);
    else if (Array.isArray(value)) this.made(value.length, isLookUp ? 1 : STEP);
    else if (value instanceof Map) this.spend(value.size);
    else if (node?.type === 'MemberExpression' && result.type === 'FunctionValue')
      result = this.metered(result, operands[0]);

    parent?.operands.push(result);
    parent?.watch?.(parent.operands);
    return result;
  }

  override renderBlock(statements: Node[], scope: Environment): string {
    this.spend(STEP);
    let text = '';
    for (const statement of statements) {
      const prints = !['If', 'For', 'Set'].includes(statement.type);
      const watch = prints ? this.weighContainers : undefined;
      const piece = this.within(prints ? undefined : statement, [], watch, () => super.renderBlock([statement], scope));
      this.made(text.length + piece.length, 0);
      this.spend(piece.length);
      text += piece;
    }
    return text;
  }

  override applyFilter(operand: Value, filter: Node, scope: Environment): Value {
    const name = String((filter.callee ?? filter).value);
    const weight = ['length', 'list', 'first', 'last'].includes(name) ? 0 : this.weigh([operand]);
    const watch: Watcher = (given) => {
      this.weighContainers(given);
      const args = given.flatMap((arg) => (Array.isArray(arg.value) ? (arg.value as Value[]) : arg));
      // An argument may have changed a namespace in the operand.
      const now = typeof operand.value === 'string' ? weight : this.weigh([operand]);
      if (name === 'replace') this.spendOnReplacing(operand, args);
      else if (MULTIPLYING.includes(name)) this.spend(now * widest(args));
    };
    return this.within(filter, [], watch, () => super.applyFilter(operand, filter, scope));
  }

  private within<T>(node: Node | undefined, operands: Value[], watch: Watcher | undefined, run: () => T): T {
    const names = node?.type === 'Macro' ? node.args : (node?.callerArgs ?? node?.loopvar?.value);
    if (Array.isArray(names) && names.length > LIMITS.templateNames)
      throw new Error(`a macro or a loop has more than ${LIMITS.templateNames} variables`);
    if (this.open.length === LIMITS.templateDepth) throw new Error(`it nests more than ${LIMITS.templateDepth} deep`);
    this.spend(STEP);
    this.open.push({ node, operands, watch });
    try {
      return run();
    } finally {
      this.open.pop();
    }
  }

  /** An operator spells out a list when it joins texts, or when the other operand is no container. */
  private watcherOf(node: Node | undefined): Watcher | undefined {
    const operator = node?.type === 'BinaryExpression' ? node.operator?.value : undefined;
    if (operator === undefined || operator === 'and' || operator === 'or') return undefined;
    return (operands) => {
      if (operands.length === 2 && (operator === '~' || !operands.every(isContainer)))
        this.weigh(operands.filter(({ value }) => Array.isArray(value)));
    };
  }

  private readonly weighContainers: Watcher = (operands) => this.weigh(operands.filter(isContainer));

  /** A method may be kept in a variable, so it is the call that pays for reading its owner. */
  private metered(method: Value, owner: Value): Value {
    const value = (args: Value[], scope: Environment): Value => {
      this.weigh(method === owner.builtins.get('get') ? [] : [owner, ...args]);
      if (method === owner.builtins.get('replace')) this.spendOnReplacing(owner, args);
      return (method.value as typeof value)(args, scope);
    };
    return Object.create(method, { value: { value } }) as Value;
  }

  private spendOnReplacing({ value: text }: Value, args: readonly Value[]): void {
    const [old, replacement] = args.map(({ value }) => value);
    if (typeof text === 'string' && typeof old === 'string' && typeof replacement === 'string')
      this.spend((text.split(old).length + 1) * (STEP + replacement.length));
  }

  /** Spends, and gives, the size of values when they are spelled out: a list may hold another many times over. */
  private weigh(values: Iterable<Value>, depth = 0): number {
    if (depth === LIMITS.templateDepth) throw new Error(`a value nests more than ${depth} deep`);
    const before = this.work;
    for (const { value } of values) {
      this.spend(STEP + depth + (typeof value === 'string' ? value.length : 0));
      if (value instanceof Map) for (const key of value.keys()) this.spend((key as string).length);
      if (value instanceof Map || Array.isArray(value)) this.weigh(value.values() as Iterable<Value>, depth + 1);
    }
    return this.work - before;
  }

  private made(length: number, workPerItem: number): void {
    if (length > this.maxLength) throw new Error(`it makes a text or a list longer than ${this.maxLength}`);
    this.spend(length * workPerItem);
  }

  private spend(work: number): void {
    if (!((this.work += work) <= this.maxWork)) throw new Error(`it takes more than ${this.maxWork} steps`);
  }
}

function joins(node: Node | undefined): boolean {
  return node?.type === 'BinaryExpression' && (node.operator?.value === '+' || node.operator?.value === '~');
}

function isContainer({ value }: Value): boolean {
  return Array.isArray(value) || value instanceof Map;
}

/** The longest text among some arguments, or the widest indent. */
function widest(args: readonly Value[]): number {
  return args.reduce((most, { value }) => {
    if (Array.isArray(value)) return Math.max(most, widest(value as Value[]));
    return Math.max(most, typeof value === 'string' ? value.length : typeof value === 'number' ? value : 0);
  }, 0);
}
