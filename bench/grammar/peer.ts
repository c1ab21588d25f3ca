import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Model, Token } from '@tokenstep/core';
import { scriptedBackend } from '@tokenstep/core/testing';
import { requireJson } from '../../packages/models/src/files/folder';
import { tokenizerFromFolder } from '../../packages/models/src/tokenizer/from-folder';
import { createTokenizer } from '../../packages/models/src/tokenizer/tokenizer';

/** The models whose vocabularies are used: 49,152 and 128,256 tokens. Their weights are not downloaded. */
export const REPOSITORIES = ['HuggingFaceTB/SmolLM2-135M-Instruct', 'HuggingFaceTB/SmolLM3-3B'];

export interface Timing {
  readonly compileMs: number;
  /** For each token, to take the one before it and make the mask. It ends early at a token that is not allowed. */
  readonly maskMs: readonly number[];
}

/** llguidance in a Python process, and a model of ours that has the same vocabulary and no weights. */
export interface Peer extends Disposable {
  readonly version: string;
  readonly model: Model;
  /** Null if it refuses the schema. */
  time(schema: object, tokens: readonly Token[]): Promise<Timing | null>;
}

export async function startPeer(python: string, repository: string): Promise<Peer> {
  const script = fileURLToPath(new URL('time_llguidance.py', import.meta.url));
  const child = spawn(python, [script], { stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function ask<Answer>(request: object): Promise<Answer> {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    const line = await lines.next();
    if (line.done) throw new Error(`The peer ended. Run: ${python} -m pip install llguidance huggingface_hub`);
    return JSON.parse(line.value) as Answer;
  }

  const { folder, version } = await ask<{ folder: string; version: string }>({ repository });
  const config = await requireJson(folder, 'config.json');
  const definition = await tokenizerFromFolder(folder, config);
  const vocabSize = Number(config.get('vocab_size'));
  const scripted = await scriptedBackend().load('any');
  const info = { ...scripted.info, vocabSize, stopTokens: definition.stopTokens };
  return {
    version,
    model: { ...scripted, info, tokenizer: createTokenizer(definition, vocabSize) },
    time: (schema, tokens) => ask({ schema: JSON.stringify(schema), tokens }),
    [Symbol.dispose]: () => child.stdin.end(),
  };
}
