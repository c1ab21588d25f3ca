// As much of Python's pickle format as `torch.save` writes for a dictionary of tensors. Nothing is ever called: a call is
// only noted, with its arguments.
import { invalidModel, unsupportedModel } from '../errors';

/** A call that Python would make, such as that which rebuilds a tensor. */
export class PickledCall {
  constructor(
    readonly name: unknown,
    readonly args: unknown,
  ) {}
}

/** Reads a pickle. A dictionary becomes a `Map`, a tuple an array, and a class or a function its full name. */
export function readPickle(path: string, bytes: Buffer): unknown {
  try {
    return new Unpickler(path, bytes).run();
  } catch (error) {
    throw error instanceof RangeError ? invalidModel(path, 'has a truncated list of tensors', error) : error;
  }
}

class Unpickler {
  private readonly stack: unknown[] = [];
  /** Where on the stack each unfinished list of items begins. */
  private readonly marks: number[] = [];
  private readonly memo = new Map<number, unknown>();
  private position = 0;

  constructor(
    private readonly path: string,
    private readonly bytes: Buffer,
  ) {}

  /** Each opcode takes at least one byte, and reading past the end throws. */
  run(): unknown {
    for (;;) {
      const opcode = String.fromCharCode(this.unsigned(1));
      if (opcode === '.') return this.stack.pop();
      const value = this.readValue(opcode);
      if (value === undefined) this.change(opcode);
      else this.stack.push(value);
    }
  }

  /** What an opcode puts on the stack, or undefined if it is not one of those that do. */
  private readValue(opcode: string): unknown {
    const { stack } = this;
    switch (opcode) {
      case 'N':
        return null;
      case '\x88':
      case '\x89':
        return opcode === '\x88';
      case 'K':
        return this.unsigned(1);
      case 'M':
        return this.unsigned(2);
      case 'J':
        return this.take(4).readInt32LE();
      case 'X':
        return this.take(this.unsigned(4)).toString();
      case 'c':
        return `${this.line()}.${this.line()}`;
      case '}':
        return new Map();
      case ')':
        return [];
      case '\x85':
        return stack.splice(-1);
      case '\x86':
        return stack.splice(-2);
      case '\x87':
        return stack.splice(-3);
      case 't':
        return this.sinceMark();
      case 'h':
        return this.memo.get(this.unsigned(1)) ?? null;
      case 'j':
        return this.memo.get(this.unsigned(4)) ?? null;
      case 'R': {
        const [name, args] = stack.splice(-2);
        return name === 'collections.OrderedDict' ? new Map() : new PickledCall(name, args);
      }
      default:
        return undefined;
    }
  }

  private change(opcode: string): void {
    const { stack } = this;
    switch (opcode) {
      case '\x80': // The version of the protocol.
        this.take(1);
        break;
      case '(':
        this.marks.push(stack.length);
        break;
      case 'q':
      case 'r':
        this.memo.set(this.unsigned(opcode === 'q' ? 1 : 4), stack.at(-1));
        break;
      case 's':
        this.setItems(stack.splice(-2));
        break;
      case 'u':
        this.setItems(this.sinceMark());
        break;
      case 'b': // An object's attributes, which no tensor needs.
        stack.pop();
        break;
      case 'Q': // The description of a storage stands for the storage.
        break;
      default:
        throw unsupportedModel(this.path, `the pickle opcode ${opcode.charCodeAt(0)}`, 'save it as safetensors');
    }
  }

  private setItems(items: readonly unknown[]): void {
    const dictionary = this.stack.at(-1);
    if (!(dictionary instanceof Map)) throw invalidModel(this.path, 'has a malformed list of tensors');
    for (let index = 0; index < items.length; index += 2) dictionary.set(items[index], items[index + 1]);
  }

  private sinceMark(): unknown[] {
    return this.stack.splice(this.marks.pop() ?? 0);
  }

  private take(length: number): Buffer {
    if (length < 0 || this.position + length > this.bytes.length) throw new RangeError('The pickle ends early.');
    return this.bytes.subarray(this.position, (this.position += length));
  }

  private unsigned(length: number): number {
    return this.take(length).readUIntLE(0, length);
  }

  private line(): string {
    const text = this.take(this.bytes.indexOf('\n', this.position) - this.position).toString();
    this.position++;
    return text;
  }
}
