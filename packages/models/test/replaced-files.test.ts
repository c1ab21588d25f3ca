// A model whose files change while it is read.
import {
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { cpu } from '@tokenstep/backend-cpu';
import { openModel, quantizeModel } from '@tokenstep/models';
import { describe, expect, test } from 'vitest';
import { expectError } from '../../../test/support/errors';
import { splitGguf, tinyGguf } from '../../../test/support/gguf';
import { editedFolder, scratchFile, scratchFolder } from '../../../test/support/scratch';
import { fixture } from '../../../test/support/sources';

const backend = cpu({ threads: 1 });
const parts = splitGguf(await tinyGguf('llama'), 'm', 3);

/** The same size and header, with another weight. */
function retrained(path: string) {
  const bytes = readFileSync(path);
  bytes[bytes.length - 64] ^= 1;
  return bytes;
}

const CHANGES: Record<string, (path: string) => void> = {
  'renamed over': (path) => {
    writeFileSync(`${path}.new`, retrained(path));
    renameSync(`${path}.new`, path);
  },
  'rewritten in place, with its time put back': (path) => {
    const { atime, mtime } = statSync(path);
    writeFileSync(path, retrained(path), { flag: 'r+' });
    utimesSync(path, atime, mtime);
  },
  'cut short': (path) => truncateSync(path, 100),
  removed: (path) => rmSync(path),
};

/** Each gives the source, and the file of it that changes. */
const MODELS: Record<string, () => [string, string]> = {
  'a GGUF file': () => {
    const path = scratchFile('m.gguf', readFileSync(fixture('tiny/llama.gguf')));
    return [path, path];
  },
  'a part of a split file': () => {
    const folder = scratchFolder();
    for (const [name, bytes] of Object.entries(parts)) writeFileSync(join(folder, name), bytes);
    return [join(folder, 'm-00001-of-00003.gguf'), join(folder, 'm-00003-of-00003.gguf')];
  },
  "a folder's shard": () => {
    const folder = editedFolder('llama');
    return [folder, join(folder, 'model-00002-of-00002.safetensors')];
  },
};

/** Options under which `change` happens after the first weight has been read. */
function midway(change: () => void) {
  let calls = 0;
  return { onProgress: () => void (++calls === 1 && change()) };
}

const changed = (path: string) => new RegExp(`${basename(path)} changed while.*try again`);

describe.each(Object.entries(MODELS))('%s', (_, make) => {
  test.each(Object.entries(CHANGES))('that is %s during a load is an error', async (_, change) => {
    const [source, file] = make();
    await expectError(
      backend.load(
        source,
        midway(() => change(file)),
      ),
      'INVALID_MODEL',
      changed(file),
    );
  });

  test.each(Object.entries(CHANGES))('that is %s while it is quantised leaves no output', async (_, change) => {
    const [[source, file], folder] = [make(), scratchFolder()];
    const writing = quantizeModel(source, join(folder, 'q.gguf'), { type: 'q8_0', ...midway(() => change(file)) });
    await expectError(writing, 'INVALID_MODEL', changed(file));
    expect(readdirSync(folder)).toEqual([]);
  });
});

test.each(['config.json', 'tokenizer.json', 'special_tokens_map.json'])('a new %s is a change too', async (name) => {
  const folder = editedFolder('llama');
  const loading = backend.load(
    folder,
    midway(() => writeFileSync(join(folder, name), '{}')),
  );
  await expectError(loading, 'INVALID_MODEL', changed(name));
});

test('so is a link that is pointed at another folder, and the next load is of that one', async () => {
  const link = join(scratchFolder(), 'current');
  const next = editedFolder('llama', { 'config.json': { rms_norm_eps: 0.01 } });
  symlinkSync(fixture('tiny/llama'), link);
  const repoint = () => {
    rmSync(link);
    symlinkSync(next, link);
  };
  await expectError(backend.load(link, midway(repoint)), 'INVALID_MODEL', 'changed while');
  await using again = await backend.load(link);
  await using direct = await backend.load(next);
  expect(again.info.fingerprint).toBe(direct.info.fingerprint);
});

test('a file that is no part of the model may change', async () => {
  const folder = editedFolder('llama');
  const opened = await openModel(folder);
  writeFileSync(join(folder, 'README.md'), 'notes');
  await expect(opened.checkUnchanged()).resolves.toBeUndefined();
});
