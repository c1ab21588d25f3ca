import { setImmediate } from 'node:timers/promises';
import { TokenstepError, type Model, type Token } from '@tokenstep/core';
import { compileGrammar, compileReplyGrammar, type Constraint, type GrammarSource } from '@tokenstep/grammar';
import { median, printTable } from '../statistics';
import { REPOSITORIES, startPeer } from './peer';
import { PROSE, type NamedSchema } from './texts';

const ROUNDS = 5;

/** A grammar, which differs in each round so that the cache never has it, and a text to mask along. */
type Case = [name: string, compile: (model: Model, round: number) => Promise<Constraint>, text: string];

const times = <Item>(count: number, item: (index: number) => Item): Item[] =>
  Array.from({ length: count }, (_, index) => item(index));

function of(source: GrammarSource): Case[1] {
  return (model, round) => {
    if ('schema' in source)
      return compileGrammar(model, { schema: { ...(source.schema as object), $comment: String(round) } });
    if ('regex' in source) return compileGrammar(model, { regex: source.regex + '(?:)'.repeat(round) });
    if ('gbnf' in source) return compileGrammar(model, { gbnf: source.gbnf + ' '.repeat(round) });
    return compileGrammar(model, { choices: source.choices.concat(String(round)) });
  };
}

function casesFor({ tokenizer }: Model, schemas: readonly NamedSchema[]): Case[] {
  const tools =
    (toolFormat: 'qwen-json' | 'qwen-xml'): Case[1] =>
    (model, round) =>
      compileReplyGrammar(model, {
        format: { toolFormat, thinking: 'optional' },
        tools: schemas.map(({ id, schema }) => ({ name: id, parameters: { ...schema, $comment: String(round) } })),
      });
  const { id } = schemas[0];
  const words = PROSE.split(' ').slice(0, 100).join(' ');
  // Words that are tokens are the hardest to mask.
  const vocabulary = times(40_000, (token) => tokenizer.decode([token]).trim()).filter((word) => /^[a-z]+$/.test(word));
  const optional = Object.fromEntries(times(1500, (n) => [`property_${n}`, { type: 'integer' }]));
  return [
    ["A model's first grammar", (model) => compileGrammar({ ...model }, { regex: 'a' }), 'a'],
    [`${schemas.length} tools, qwen-json`, tools('qwen-json'), `Well.<tool_call>\n{"name": "${id}", "arguments": {"`],
    [`${schemas.length} tools, qwen-xml`, tools('qwen-xml'), `Well.<tool_call>\n<function=${id}>\n<parameter=`],
    ['At most 100 words', of({ schema: { pattern: String.raw`^(\S+\s+){0,99}\S+$` } }), `"${words}"`],
    ['A count of letters', of({ regex: '[a-zA-Z ,.]{1,100000}' }), words],
    ['1,500 optional properties', of({ schema: { properties: optional } }), '{"property_7": 1, "property_1499": 2}'],
    ['10,000 words to choose from', of({ choices: [...new Set(vocabulary)].slice(0, 10_000) }), 'the'],
    ['Too many states', of({ regex: '(?![ab]*a[ab]{30}$)[ab]*a[ab]{30}' }), ''],
    ['Too many states in one mask', of({ regex: '.*[a-m].{40}' }), words],
    [
      'Too many alternatives',
      of({ schema: { allOf: times(30, () => ({ anyOf: [{ minimum: 0 }, { maximum: 9 }] })) } }),
      '',
    ],
    ['Too ambiguous', of({ gbnf: 'root ::= a ("a" | root) | ""\na ::= "ab" | root root' }), 'aab'.repeat(200)],
    ['Too long', of({ schema: { description: 'a'.repeat(3_000_000) } }), ''],
  ];
}

/** How long large and hostile grammars take, and how long they hold the event loop at a time. */
export async function timeStalls(python: string, tools: readonly NamedSchema[]): Promise<void> {
  using peer = await startPeer(python, REPOSITORIES[1]);
  const { model } = peer;
  (await compileGrammar(model, { regex: 'a' })).dispose();
  const rows = [];
  for (const [name, compile, text] of casesFor(model, tools)) {
    const tokens = model.tokenizer.encode(text, { bos: false });
    const runs = [];
    for (let round = 0; round < ROUNDS; round++) runs.push(await run(() => compile(model, round), tokens));
    const masks = runs.flatMap(({ maskMs }) => maskMs);
    const compileMs = runs.map((each) => each.compileMs);
    rows.push([
      name,
      `${median(compileMs).toFixed(1)} (${compileMs[0].toFixed(1)})`,
      masks.length > 0 ? median(masks).toFixed(3) : '',
      Math.max(...runs.map(({ stallMs }) => stallMs), ...masks).toFixed(0),
      runs[0].outcome,
    ]);
  }
  console.log(`\n${model.info.vocabSize} tokens`);
  printTable(['Milliseconds', 'Compiling (first time)', 'One mask', 'Longest hold', 'Outcome'], rows);
}

interface Run {
  readonly compileMs: number;
  /** The longest that the event loop waited while compiling. */
  readonly stallMs: number;
  readonly maskMs: readonly number[];
  readonly outcome: string;
}

async function run(compile: () => Promise<Constraint>, tokens: readonly Token[]): Promise<Run> {
  const refused = (error: unknown): undefined => {
    if (!(error instanceof TokenstepError && error.code === 'INVALID_GRAMMAR')) throw error;
  };
  const started = performance.now();
  let ended: number | undefined;
  const compiling = compile()
    .catch(refused)
    .finally(() => (ended = performance.now()));
  let stallMs = 0;
  for (let lastTurn = started; ended === undefined; lastTurn = performance.now()) {
    await setImmediate();
    stallMs = Math.max(stallMs, performance.now() - lastTurn);
  }
  const compileMs = ended - started;
  const maskMs: number[] = [];
  using grammar = await compiling;
  if (!grammar) return { compileMs, stallMs, maskMs, outcome: 'Refused' };
  for (let length = 0; length < tokens.length; length++) {
    const before = performance.now();
    try {
      grammar.mask(tokens.slice(0, length));
    } catch (error) {
      refused(error);
      return {
        compileMs,
        stallMs: Math.max(stallMs, performance.now() - before),
        maskMs,
        outcome: `Refused at token ${length}`,
      };
    }
    maskMs.push(performance.now() - before);
  }
  return { compileMs, stallMs, maskMs, outcome: 'Works' };
}
