import { expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { SAVED_FORMS } from '../../../test/support/saved-forms';
import { decodeText } from '../src';
import { cleanText, createFileDecoder } from '../src/authoring';

const TEXT = 'Où ?\n😀\n';

test.each(Object.entries(SAVED_FORMS))('a file saved with %s gives the clean text, whole or by the byte', (_, save) => {
  const bytes = save(TEXT);
  expect(decodeText(bytes)).toBe(TEXT);

  const decode = createFileDecoder('The file');
  const parts = [...bytes].map((byte, index) => decode(Uint8Array.of(byte), index === bytes.length - 1));
  expect(cleanText(parts.join(''), 'The file')).toBe(TEXT);
});

test.each([
  ['Latin-1', Buffer.from('ÿes!', 'latin1')],
  ['UTF-16 with no mark', Buffer.from('yes', 'utf16le')],
  ['UTF-16 that is cut short', SAVED_FORMS['UTF-16LE']('yes').subarray(0, -1)],
])('%s is refused by name', (_, bytes) => expectError(() => decodeText(bytes, 'a.txt'), 'INVALID_ARGUMENT', 'a.txt'));
