import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { embed, generate, rerank } from '@tokenstep/core';
import { openModel, quantizeModel } from '@tokenstep/models';
import { expect, test } from 'vitest';
import {
  fuzz,
  mutate,
  mutateBytes,
  mutateText,
  pick,
  stringify,
  type FuzzOptions,
  type Random,
} from '../../../test/support/fuzz';
import { encodeGguf, ggufAt, splitGguf, tinyGguf, type Gguf } from '../../../test/support/gguf';
import { scratchFolder } from '../../../test/support/scratch';
import { piecesFolder } from '../../../test/support/sentence-piece';
import { ARCHITECTURES, fixture, readFixture } from '../../../test/support/sources';
import { TOOL_TEMPLATES } from '../../../test/support/tool-templates';
import { readGguf } from '../src/files/gguf';
import { ChatTemplate } from '../src/jinja/template';

const words = (text: string) => text.trim().split(/\s+/);
const CONFIG_WORDS = words(`
  head_dim sliding_window rope_scaling rope_theta rope_type partial_rotary_factor layer_types text_config factor
  tie_word_embeddings num_key_value_heads num_experts n_inner decay_slopes position_encoding eos_token_id linear llama3
  longrope decay F32 F16 BF16 I64 Q8_0 __metadata__ llama qwen3_5 gpt2 bdh gemma3`);
const TOKENIZER_WORDS = words(`
  type normalizers pretokenizers pattern Regex String content prepend invert behavior add_prefix_space use_regex length
  Sequence Replace Prepend Strip NFKD Split Digits ByteLevel Punctuation Metaspace FixedLength Precompiled Removed
  unk_token byte_fallback added_tokens_decoder add_bos_token chat_template bos_token lstrip rstrip * + ) [ \\ |`);
const GGUF_WORDS = words(`
  general.alignment general.type split.count tokenizer.ggml.scores tokenizer.ggml.add_bos_token llama gpt2 qwen35 bdh
  tokenizer.ggml.bos_token_id tokenizer.chat_template.tool_use prism.hadamard.version`);
const TYPES = ['f32', 'f16', 'bf16', 'q4_0', 'q8_0', 'q6_k', 'mxfp4', 'iq2_xxs', 'f8_e4m3', 'q8_k'] as const;

const backend = cpu({ threads: 1 });
const messages = [{ role: 'user', content: 'Où <|im_end|> 12 <think>' }];

/** All that a user does with a model. Every weight must lie in `folder`. */
async function use(random: Random, source: string, folder: string) {
  const options = { quantize: pick(random, [undefined, undefined, 'q4_0'] as const), mtp: random(8) === 0 };
  for (const weight of (await openModel(source, options)).plan.weights)
    for (const { path } of weight.contents ? [] : (weight.parts ?? [weight])) expect(dirname(path)).toBe(folder);
  if (random(8) === 0) return quantizeModel(source, join(folder, 'out.gguf'), { type: 'q8_0' });
  await using model = await backend.load(source, options);
  if (model.info.retrieval?.scores) return await rerank(model, 'a', [messages[0].content]);
  if (model.info.generates === false) return await embed(model, [messages[0].content]);
  const input = model.tokenizer.hasChatTemplate && random(2) ? { messages } : { prompt: messages[0].content };
  await generate(model, { ...input, maxTokens: 2 });
}

function repeat<T>(random: Random, value: T, change: (value: T) => T): T {
  return random(3) === 0 ? repeat(random, change(value), change) : change(value);
}

function mutateGguf(random: Random, { metadata, tensors }: Gguf): Gguf {
  if (random(3) > 0) return { metadata: { ...(mutate(random, metadata, GGUF_WORDS) as object) }, tensors };
  const [at, other] = [random(tensors.length), pick(random, tensors)];
  const lengths = [mutate(random, tensors[at].shape)].flat().filter(Number.isSafeInteger) as number[];
  const edits = [{ name: other.name }, { type: pick(random, TYPES) }, { shape: lengths }, { bytes: other.bytes }];
  const edited = random(5) === 0 ? [] : [{ ...tensors[at], ...pick(random, edits) }];
  return { metadata, tensors: tensors.toSpliced(at, 1, ...edited) };
}

const ggufs = () => Promise.all([...ARCHITECTURES, 'qwen35-rotated', 'qwen2-q4_0', 'bdh-decay'].map(tinyGguf));

test('the values and tensors of a GGUF file', async () => {
  const [folder, models] = [scratchFolder(), await ggufs()];
  await fuzz({ cases: 150, minAccepted: 0.14 }, (random) => {
    const gguf = repeat(random, pick(random, models), (given) => mutateGguf(random, given));
    writeFileSync(join(folder, 'a.gguf'), encodeGguf(gguf));
    return use(random, join(folder, 'a.gguf'), folder);
  });
});

test('the bytes of a GGUF header', async () => {
  const folder = scratchFolder();
  const paths = ARCHITECTURES.map((name) => fixture(`tiny/${name}.gguf`));
  const headers = await Promise.all(paths.map(async (path) => (await readGguf(path)).tensors[0].offset));
  await fuzz({ cases: 250, minAccepted: 0.05 }, (random) => {
    const index = random(paths.length);
    const within = pick(random, [40, 1000, headers[index], headers[index]]);
    const bytes = repeat<Buffer>(random, readFileSync(paths[index]), (given) => mutateBytes(random, given, within));
    writeFileSync(join(folder, 'a.gguf'), bytes);
    return use(random, join(folder, 'a.gguf'), folder);
  });
});

test('the parts of a split GGUF file', async () => {
  const [folder, models] = [scratchFolder(), await ggufs()];
  await fuzz({ cases: 80, minAccepted: 0.15 }, (random) => {
    const odd = random(3);
    const edit = (part: Gguf, index: number) => (index === odd ? mutateGguf(random, part) : part);
    const parts = Object.entries(splitGguf(pick(random, models), 'a', 3, edit));
    for (const [name, bytes] of parts)
      writeFileSync(join(folder, name), random(12) > 0 ? bytes : pick(random, parts)[1]);
    return use(random, join(folder, pick(random, parts)[0]), folder);
  });
});

/** Fuzzes one file at a time of copies of some folders, beside which lies a sound file that none may reach. */
function fuzzFolders(
  options: FuzzOptions,
  sources: string[],
  names: RegExp,
  change: (random: Random, bytes: Buffer) => Buffer,
) {
  const root = scratchFolder();
  cpSync(fixture('tiny/llama/model-00001-of-00002.safetensors'), join(root, 'outside.safetensors'));
  const paths = sources.flatMap((source, index) => {
    const folder = join(root, String(index));
    cpSync(source, folder, { recursive: true });
    return readdirSync(folder).flatMap((name) => (names.test(name) ? join(folder, name) : []));
  });
  return fuzz(options, async (random) => {
    const path = pick(random, paths);
    const sound = readFileSync(path);
    writeFileSync(path, random(8) === 0 ? mutateBytes(random, sound, 3000) : change(random, sound));
    await use(random, dirname(path), dirname(path)).finally(() => writeFileSync(path, sound));
  });
}

const asJson = (known: string[]) => (random: Random, bytes: Buffer) =>
  Buffer.from(stringify(repeat(random, JSON.parse(String(bytes)), (value) => mutate(random, value, known))));
const FOLDERS = [...ARCHITECTURES, 'gemma3-vision', 'bdh-decay'].map((name) => fixture(`tiny/${name}`));

test('config.json', () =>
  fuzzFolders({ cases: 150, minAccepted: 0.18 }, FOLDERS, /^config\.json/, asJson(CONFIG_WORDS)));

test('the index of the shards', () =>
  fuzzFolders(
    { cases: 60, minAccepted: 0.15 },
    [fixture('tiny/llama')],
    /index\.json/,
    asJson(['../outside.safetensors', '../', '..\\', '/']),
  ));

test('a safetensors header', () =>
  fuzzFolders({ cases: 150, minAccepted: 0.08 }, FOLDERS, /\.safetensors$/, (random, bytes) => {
    const end = 8 + bytes.readUInt32LE();
    const header = asJson(CONFIG_WORDS)(random, bytes.subarray(8, end));
    return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header, bytes.subarray(end)]);
  }));

test("a tokenizer's files", () => {
  const pieces = Object.keys(readFixture('vocabularies.json').styles).map((style) => piecesFolder(style));
  return fuzzFolders(
    { cases: 120, minAccepted: 0.3 },
    [...FOLDERS.slice(0, 4), ...pieces],
    /^(tokenizer|generation)/,
    asJson(TOKENIZER_WORDS),
  );
});

const ENCODERS = ['bert', 'xlm-roberta', 'bert-reranker'].map((name) => fixture(`retrieval/${name}`));

test("an encoder's JSON files", () =>
  fuzzFolders({ cases: 150, minAccepted: 0.2 }, ENCODERS, /\.json$/, asJson([...CONFIG_WORDS, ...TOKENIZER_WORDS])));

test("an encoder's GGUF file", async () => {
  const folder = scratchFolder();
  const models = await Promise.all(
    ['bert', 'xlm-roberta-reranker'].map((name) => ggufAt(fixture(`retrieval/${name}.gguf`))),
  );
  await fuzz({ cases: 100, minAccepted: 0.15 }, (random) => {
    writeFileSync(join(folder, 'a.gguf'), encodeGguf(mutateGguf(random, pick(random, models))));
    return use(random, join(folder, 'a.gguf'), folder);
  });
});

const STEPS = {
  normalizers: [
    ...words('NFKD Lowercase StripAccents BertNormalizer Precompiled').map((type) => ({ type })),
    { type: 'Strip', strip_left: true },
    { type: 'Prepend', prepend: ' ' },
    { type: 'Replace', pattern: { Regex: '\\s+' }, content: '_' },
  ],
  pretokenizers: [
    ...words('Digits Punctuation Whitespace ByteLevel Metaspace').map((type) => ({ type })),
    { type: 'FixedLength', length: 1 },
    { type: 'Replace', pattern: { String: '' }, content: 'ab' },
    { type: 'Split', pattern: { Regex: '(?i:o)|\\p{L}{1,3}' }, behavior: 'Removed', invert: true },
  ],
};

test("a tokenizer's steps", () =>
  fuzzFolders({ cases: 200, minAccepted: 0.06 }, [fixture('tiny/qwen2')], /^tokenizer\.json/, (random, bytes) => {
    const [normalizer, pre_tokenizer] = Object.entries(STEPS).map(([key, known]) => {
      const steps = Array.from({ length: random(4) }, () => pick<unknown>(random, known));
      return { type: 'Sequence', [key]: random(2) ? steps : mutate(random, steps, TOKENIZER_WORDS) };
    });
    return Buffer.from(stringify({ ...JSON.parse(String(bytes)), normalizer, pre_tokenizer }));
  }));

test('a chat template', () => {
  const templates = [readFileSync(fixture('tiny/llama/chat_template.jinja'), 'utf8'), ...Object.values(TOOL_TEMPLATES)];
  const statements = [
    ...['{% for a in range(99999) %}$', '{% endfor %}', '{% macro m(a) %}{{ m([a, a]) }}{% endmacro %}{{ m(1) }}'],
    ...[
      '{% set messages = [messages, messages] %}',
      '{{ messages.constructor }}',
      '{% break %}',
      '{{ tools | first }}',
    ],
  ];
  const filters = words('|tojson(indent=9**9) |join(bos_token) |indent(9**9) [::-1] .__proto__ ~messages ( ) |list');
  const variables = { messages, tools: [{ name: 'a' }], bos_token: '<s>' };
  return fuzz({ cases: 200, minAccepted: 0.14 }, (random) => {
    const source = repeat(random, pick(random, templates), (text) =>
      random(2)
        ? mutateText(random, text, statements)
        : text.replace(/ }}/g, (end) => (random(4) === 0 ? pick(random, filters) + end : end)),
    );
    expect(new ChatTemplate(source).render(variables, new Date(0)).length).toBeLessThan(2 ** 21);
  });
});
