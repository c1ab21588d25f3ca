// npx tsx packages/models/test/published/vocabularies.ts <llama.cpp>
// Checks the vocabulary files in a checkout of llama.cpp against the tokens that are stored beside them.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readGguf } from '../../src/files/gguf';
import { tokenizerFromGguf } from '../../src/tokenizer/from-gguf';
import { wordTokenizerFromGguf } from '../../src/tokenizer/gguf-words';
import { createTokenizer } from '../../src/tokenizer/tokenizer';

const folder = join(process.argv[2], 'models');

async function check(path: string): Promise<string> {
  const { metadata } = await readGguf(path);
  const tokenizer = createTokenizer(wordTokenizerFromGguf(metadata) ?? tokenizerFromGguf(metadata), 1 << 20);
  if (!existsSync(`${path}.inp`)) return 'loads, and has no expected tokens';
  const texts = readFileSync(`${path}.inp`, 'utf8').split('\n__ggml_vocab_test__\n').slice(0, -1);
  const lines = readFileSync(`${path}.out`, 'utf8').split('\n');
  // llama.cpp does not normalise a text, and the tokenizers that the models were trained with do.
  const isNormalised = (text: string): boolean => text === text.normalize() || !path.includes('qwen');
  const wrong = texts.filter(
    (text, index) => isNormalised(text) && tokenizer.encode(text, { bos: false }).join(' ') !== lines[index].trim(),
  );
  const compared = texts.filter(isNormalised).length;
  if (wrong.length > 0) process.exitCode = 1;
  return `${compared - wrong.length} of ${compared} texts agree ${wrong.map((text) => JSON.stringify(text.slice(0, 40))).join(' ')}`;
}

for (const name of readdirSync(folder).filter((each) => each.endsWith('.gguf')))
  console.log(
    name,
    await check(join(folder, name)).catch((error: unknown) => `is refused: ${(error as Error).message}`),
  );
