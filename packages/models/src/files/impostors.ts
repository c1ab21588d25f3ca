// What people give in place of a model, each named for what it is.
import { TokenstepError, type ErrorCode } from '@tokenstep/core';
import type { Settings } from './settings';

const ADAPT = 'load its base model, and pass it to model.adapt({ lora }) or --lora';
const GIVE_FOLDER = 'give the folder that holds it, with config.json and tokenizer.json';

type Signs = readonly (readonly [start: RegExp, what: string, remedy: string])[];

const FAILED_DOWNLOADS: Signs = [
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer', 'run git lfs pull, or load the model as hf:owner/repo'],
  [/^\s*<(!doctype html|html|head)\b/i, 'an HTML page', "give the page's huggingface.co address as the model"],
  [
    /^(<\?xml[^>]*>\s*<Error>|\{\s*"error"\s*:|(Entry|Repository) not found|Invalid username|Access to model )/,
    "a server's error message",
    'check the address and the token, and download it again',
  ],
];

const BINARY_FORMATS: Signs = [
  [/^[^]{8}\{\s*".*\.lora_[AB]\./s, 'a LoRA adapter', ADAPT],
  [/^[^]{4}\0{4}\{/, 'one safetensors file', GIVE_FOLDER],
  [/^PK\cC\cD/, 'a zip archive, as PyTorch checkpoints are', 'use a GGUF file, or a folder with safetensors'],
  [/^(lmgg|fmgg|tjgg)/, 'a GGML file, from before GGUF', 'use a GGUF file of the model'],
];

const TEXT_FORMATS: Signs = [[/^\s*\{\s*"/, 'a JSON file', GIVE_FOLDER]];

/** Every sign lies within this many bytes of a file's start. */
const START_BYTES = 1024;

function refuse(path: string, what: string, remedy: string, code: ErrorCode = 'UNSUPPORTED_MODEL'): never {
  throw new TokenstepError(code, `${path} is ${what}: ${remedy}.`);
}

function checkStart(path: string, start: string, signs: Signs): void {
  for (const [sign, what, remedy] of signs) if (sign.test(start)) refuse(path, what, remedy, 'INVALID_MODEL');
}

/** The file may be binary, so unlike `decodeText` this refuses no bytes. */
function startAsText(bytes: Buffer): string {
  return new TextDecoder().decode(bytes.subarray(0, START_BYTES));
}

/** Throws if a file begins as what a download leaves when it does not get the file. */
export function checkDownloaded(path: string, bytes: Buffer): void {
  checkStart(path, startAsText(bytes), FAILED_DOWNLOADS);
}

export function refuseAsGguf(path: string, bytes: Buffer): never {
  checkDownloaded(path, bytes);
  checkStart(path, bytes.toString('latin1', 0, START_BYTES), BINARY_FORMATS);
  checkStart(path, startAsText(bytes), TEXT_FORMATS);
  const remedy = 'give a .gguf file, or the folder that holds config.json and the safetensors';
  refuse(path, bytes.length === 0 ? 'empty' : 'not a GGUF file', remedy, 'INVALID_MODEL');
}

/** Throws if a GGUF file is one of those that lie beside a model. */
export function checkGgufIsModel(metadata: Settings): void {
  const { path } = metadata;
  const type = metadata.get('general.type');
  const remedy = "give the language model's own file, which usually lies beside it";
  if (type === 'adapter' || metadata.has('adapter.type')) refuse(path, 'a LoRA adapter', ADAPT);
  if (type === 'mmproj' || metadata.get('general.architecture') === 'clip')
    refuse(path, 'a vision projector (mmproj)', remedy);
  if (type === 'imatrix') refuse(path, 'an importance matrix', remedy);
}

export function refuseAdapter(model: string): never {
  refuse(model, 'a LoRA adapter in PEFT format', `${ADAPT} (adapter_config.json names the base)`);
}
