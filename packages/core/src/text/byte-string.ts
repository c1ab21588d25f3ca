/** One character for each byte, so that the methods of strings can search bytes that are not whole characters. */
export function byteString(bytes: Uint8Array): string {
  let text = '';
  for (const byte of bytes) text += String.fromCharCode(byte);
  return text;
}
