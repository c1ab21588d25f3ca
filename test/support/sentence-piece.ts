import { encodeGguf, tinyGguf } from './gguf';
import { editedFolder, scratchFile } from './scratch';
import { readFixture } from './sources';

const { json, styles, scores } = readFixture('vocabularies.json');

/** The tiny llama's folder with a SentencePiece vocabulary, whose spaces are marked in one family's style. */
export function piecesFolder(style: string, edit: object = {}) {
  return editedFolder('llama', {
    'tokenizer.json': { ...json, ...styles[style].steps, decoder: null, post_processor: null, ...edit },
    'tokenizer_config.json': { bos_token: '<s>', eos_token: '</s>', add_bos_token: true, added_tokens_decoder: {} },
  });
}

/** The same vocabulary in a GGUF file that leaves all that it can to the defaults. */
export async function piecesGguf(edit: object = {}) {
  const { metadata, tensors } = await tinyGguf('llama');
  const tokens = [...Object.keys(json.model.vocab).sort((a, b) => json.model.vocab[a] - json.model.vocab[b]), '<x>'];
  const edited = {
    ...Object.fromEntries(Object.entries(metadata).filter(([key]) => !key.startsWith('tokenizer.ggml.'))),
    'tokenizer.ggml.model': 'llama',
    'tokenizer.ggml.tokens': tokens,
    'tokenizer.ggml.scores': Float32Array.from([...scores, -1000]),
    'tokenizer.ggml.token_type': tokens.map((text, id) => [2, 3, 3][id] ?? (text === '<x>' ? 4 : id < 259 ? 6 : 1)),
    ...edit,
  };
  return scratchFile('pieces.gguf', encodeGguf({ metadata: edited, tensors }));
}
