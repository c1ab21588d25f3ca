import { rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Message } from '@tokenstep/core';
import { runAtOnce } from '@tokenstep/core/authoring';
import { openModel } from '@tokenstep/models';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { encodeGguf, tinyGguf } from '../../../test/support/gguf';
import { needsRealModels } from '../../../test/support/real';
import { editedFolder, scratchFile } from '../../../test/support/scratch';
import { fixture, readFixture, SMOLLM2 } from '../../../test/support/sources';
import { Settings } from '../src/files/settings';
import { createBpe } from '../src/tokenizer/bpe';
import { fewestTokens } from '../src/tokenizer/fewest-tokens';
import { piecesFromJson } from '../src/tokenizer/folder-pieces';
import { createSentencePiece } from '../src/tokenizer/sentence-piece';

const u64 = (...values: number[]) => Buffer.from(BigUint64Array.from(values, BigInt).buffer);

/** A file of 100 MB that takes no room. */
function sparse(path: string, ...start: Buffer[]) {
  writeFileSync(path, Buffer.concat(start));
  truncateSync(path, 1e8);
}

describe('a file', () => {
  const list = Buffer.concat([u64(0, 1, 0), Buffer.of(9, 0, 0, 0, 0, 0, 0, 0), u64(2 ** 22)]);

  test.each([
    ['65536 keys or tensors', u64(65_537, 0)],
    ['65536 keys or tensors', u64(0, 65_537)],
    ['4194304 values', list],
    ['67108864 bytes in its header', u64(0, 1, 2 ** 26)],
  ])('of GGUF with more than %s is refused', async (message, header) => {
    const path = scratchFile('a.gguf', '');
    sparse(path, Buffer.from('GGUF\x03\0\0\0'), header);
    await expectError(openModel(path), 'INVALID_MODEL', message);
  });

  test.each(['config.json', 'chat_template.jinja', 'model.safetensors'])('%s is bounded, and regular', async (name) => {
    const folder = editedFolder('qwen2');
    sparse(join(folder, name), u64(2 ** 26 + 1));
    await expectError(openModel(folder), 'INVALID_MODEL', '67108864 bytes');
    rmSync(join(folder, name));
    symlinkSync('/dev/zero', join(folder, name));
    await expectError(openModel(folder), 'INVALID_MODEL', 'not a regular file');
  });

  test.each([
    ['64 levels', `${'['.repeat(64)}${']'.repeat(64)}`],
    ['4194304 values', `[${'0,'.repeat(2 ** 22)}0]`],
  ])('of JSON with more than %s is refused', async (message, value) => {
    const folder = editedFolder('qwen2');
    writeFileSync(join(folder, 'config.json'), `{"a\\"": ${value}}`);
    await expectError(openModel(folder), 'INVALID_MODEL', message);
  });

  test('cannot have its bytes loaded many times over', async () => {
    const gguf = await tinyGguf('llama');
    const again = Array.from({ length: 9 }, (_, index) => ({
      ...gguf.tensors[1],
      name: `${index}`,
      bytes: Buffer.of(),
    }));
    const bytes = encodeGguf({ ...gguf, tensors: [...again, ...gguf.tensors] });
    await expectError(openModel(scratchFile('a.gguf', bytes)), 'INVALID_MODEL', 'overlap');
  });
});

describe('a tokenizer', () => {
  const open = async (edit: object) => (await openModel(editedFolder('qwen2', { 'tokenizer.json': edit }))).tokenizer;
  const normalizers = (count: number, step: object) => ({
    normalizer: { type: 'Sequence', normalizers: Array(count).fill(step) },
  });
  const splitting = (Regex: string, behavior = 'Isolated') => ({
    pre_tokenizer: {
      type: 'Sequence',
      pretokenizers: [
        { type: 'Split', pattern: { Regex }, behavior, invert: false },
        { type: 'ByteLevel', use_regex: false },
      ],
    },
  });
  const replacing = (content: string) => ({ type: 'Replace', pattern: { String: 'a' }, content });
  const added = (count: number, length: number) => ({
    added_tokens: Array.from({ length: count }, (_, id) => ({ id, content: String(id).padEnd(length, 'x') })),
  });

  test.each([
    ['32 steps', 'INVALID_MODEL', normalizers(33, { type: 'NFC' })],
    ['64 characters to make of one', 'INVALID_MODEL', normalizers(9, replacing('aa'))],
    ['4096 characters in a pattern', 'INVALID_MODEL', splitting('a'.repeat(4097))],
    ['32768 added tokens', 'INVALID_MODEL', added(32_769, 1)],
    ['256 characters in an added token', 'INVALID_MODEL', added(1, 257)],
    ['$`', 'UNSUPPORTED_MODEL', normalizers(1, replacing('$`'))],
    ['FixedLength', 'UNSUPPORTED_MODEL', { pre_tokenizer: { type: 'FixedLength', length: 0 } }],
    ['MergedWithNext', 'UNSUPPORTED_MODEL', splitting('a', 'MergedWithNext')],
  ] as const)('is refused for %s', (message, code, edit) => expectError(open(edit), code, message));

  test('with a pattern of its own works, and is stopped if that backtracks without end', async () => {
    const tokenizer = await open(splitting('(a+)+b|c'));
    await expectError(() => tokenizer.encode('a'.repeat(60)), 'UNSUPPORTED_MODEL', 'takes more than 2002 ms');
    expect(tokenizer.decode(tokenizer.encode('aab c'))).toBe('aab c');
  });

  test('refuses tools and messages that hold themselves, or are no objects', async () => {
    const [tokenizer, message] = [await open({}), { role: 'user', content: 'a' }];
    const variables: Record<string, unknown> = {};
    variables.self = variables;
    await expectError(() => tokenizer.encodeChat([message], { variables }), 'INVALID_ARGUMENT', '256 deep');
    await expectError(() => tokenizer.encodeChat([message], { tools: [null as never] }), 'INVALID_ARGUMENT', 'tools');
    const calling = { ...message, toolCalls: 1 } as unknown as Message;
    await expectError(() => tokenizer.encodeChat([calling]), 'INVALID_ARGUMENT', 'toolCalls');
  });
});

describe('a limit on tokens', () => {
  const { json, styles } = readFixture('vocabularies.json');
  const bytes = readFixture('tiny/qwen2/tokenizer.json');
  const lacking = { ...bytes.model, vocab: { ...bytes.model.vocab, z: undefined } };
  const vocabularies = [
    ...[bytes, { ...bytes, model: lacking }].map((pipeline) => createBpe('', pipeline)),
    ...Object.values<{ steps: object }>(styles).map(({ steps }) =>
      createSentencePiece(piecesFromJson(new Settings('', { ...json, ...steps }), [])),
    ),
  ];

  test('rests on a bound that is never above the true count', () => {
    const unit = fc.oneof(
      fc.constantFrom(' the', 'th', 'e', '\u0301', ' ', '▁', 'z', '\n', '\ud800', '語'),
      fc.string(),
    );
    for (const bpe of vocabularies) {
      const bound = runAtOnce(fewestTokens(bpe, 400));
      const fewest = (text: string, isFirst: boolean) => runAtOnce(bound(bpe.spell({ text, isFirst }) ?? '', Infinity));
      expect(fewest('the end '.repeat(20), true)).toBeGreaterThan(30);
      const property = fc.property(fc.array(unit), fc.boolean(), (parts, isFirst) => {
        const text = parts.join('');
        const tokens: number[] = [];
        runAtOnce(bpe.encode({ text, isFirst }, tokens));
        expect(fewest(text, isFirst)).toBeLessThanOrEqual(tokens.length);
      });
      fc.assert(property);
    }
  });

  test('refuses a chat of many short turns', async () => {
    const { tokenizer } = await openModel(fixture('tiny/llama'));
    const messages = Array(2000).fill({ role: 'user', content: 'Hello' });
    await expectError(() => tokenizer.encodeChat(messages, { limit: 512 }), 'CONTEXT_OVERFLOW', 'more than 512');
  });

  describe('of a real vocabulary', () => {
    needsRealModels();

    test('refuses a megabyte of any kind, and never a text that fits', async () => {
      const { tokenizer } = await openModel(SMOLLM2);
      for (const unit of ['Some words here. ', 'a', ' ', '語', '7'])
        await expectError(
          () => tokenizer.encode(unit.repeat(2 ** 20 / unit.length), { limit: 8192 }),
          'CONTEXT_OVERFLOW',
        );
      const text = ' international'.repeat(2000);
      expect(tokenizer.encode(text, { limit: 2000 })).toHaveLength(2000);
      await expectError(() => tokenizer.encode(text, { limit: 1900 }), 'CONTEXT_OVERFLOW');
    });
  });
});
