const crlf = (text: string) => text.replaceAll('\n', '\r\n');

/** The bytes of a text as editors and shells save it. */
export const SAVED_FORMS = {
  'a mark and CRLF': (text: string) => Buffer.from(`\ufeff${crlf(text)}`),
  CR: (text: string) => Buffer.from(text.replaceAll('\n', '\r')),
  'UTF-16LE': (text: string) => Buffer.from(`\ufeff${crlf(text)}`, 'utf16le'),
  'UTF-16BE': (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
};
