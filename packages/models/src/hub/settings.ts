import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { invalidArgument } from '@tokenstep/core/authoring';
import { expandPath } from '../files/paths';
import { readText } from '../files/read';

export interface HubSettings {
  /** With no slash at the end. */
  readonly endpoint: string;
  readonly cache: string;
  readonly token?: Token;
  /** Whether HF_HUB_DISABLE_IMPLICIT_TOKEN keeps every token back. */
  readonly withholdsToken: boolean;
  /** The variable that forbids requests, if one does. */
  readonly offlineBy?: string;
  /** For a question about a file or about the list of files. */
  readonly metadataTimeout: Timeout;
  readonly downloadTimeout: Timeout;
}

export interface Token {
  readonly secret: string;
  /** The variable or the file that it came from, which is all that a message may say of it. */
  readonly origin: string;
}

/** How long a connection may be silent. */
export interface Timeout {
  readonly seconds: number;
  readonly variable: string;
}

const DEFAULT_TIMEOUT_SECONDS = 10;

function homeFolder(): string {
  return pathIn('HF_HOME') ?? join(pathIn('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'huggingface');
}

export function cacheFolder(): string {
  return resolve(pathIn('HF_HUB_CACHE', 'HUGGINGFACE_HUB_CACHE') ?? join(homeFolder(), 'hub'));
}

/** Reads the variables that Hugging Face's own clients read. */
export async function hubSettings(): Promise<HubSettings> {
  const endpoint = (firstSet('HF_ENDPOINT')?.value ?? 'https://huggingface.co').replace(/\/+$/, '');
  if (!isWebAddress(endpoint)) throw invalidArgument('HF_ENDPOINT', 'an http or https URL', withoutLogin(endpoint));
  const withholdsToken = isOn(firstSet('HF_HUB_DISABLE_IMPLICIT_TOKEN'));
  const offline = firstSet('HF_HUB_OFFLINE', 'TRANSFORMERS_OFFLINE');
  return {
    endpoint,
    cache: cacheFolder(),
    token: withholdsToken ? undefined : await readToken(homeFolder()),
    withholdsToken,
    offlineBy: isOn(offline) ? offline?.name : undefined,
    metadataTimeout: timeoutIn('HF_HUB_ETAG_TIMEOUT'),
    downloadTimeout: timeoutIn('HF_HUB_DOWNLOAD_TIMEOUT'),
  };
}

export interface Variable {
  readonly name: string;
  readonly value: string;
}

/** The first of these environment variables that is set. An empty one counts as unset. */
export function firstSet(...names: string[]): Variable | undefined {
  return names.map((name) => ({ name, value: process.env[name]?.trim() ?? '' })).find(({ value }) => value !== '');
}

export function isWebAddress(text: string): boolean {
  return /^https?:\/\//i.test(text) && URL.canParse(text);
}

/** An address that is fit for a message: it has no user name and no password. */
export function withoutLogin(address: string): string {
  return address.replace(/^(\w+:\/\/)?.*@/s, '$1');
}

function isOn(variable?: Variable): boolean {
  return /^(1|on|yes|true)$/i.test(variable?.value ?? '');
}

/** No shell has seen a path from an env file, so `~`, `$NAME` and `${NAME}` may still be in it. */
function pathIn(...names: string[]): string | undefined {
  const substitute = (written: string, name: string): string => process.env[name.replace(/[{}]/g, '')] ?? written;
  const path = firstSet(...names)?.value.replace(/\$(\w+|\{\w+\})/g, substitute);
  return path === undefined ? undefined : expandPath(path);
}

async function readToken(home: string): Promise<Token | undefined> {
  const variable = firstSet('HF_TOKEN', 'HUGGING_FACE_HUB_TOKEN');
  if (variable) return { secret: variable.value, origin: variable.name };
  const path = pathIn('HF_TOKEN_PATH') ?? join(home, 'token');
  // A saved login that cannot be read must not stop a public model from loading.
  const secret = (await readText(path).catch(() => undefined))?.trim();
  return secret ? { secret, origin: path } : undefined;
}

/** As in Hugging Face's clients, 0 means the default. */
function timeoutIn(variable: string): Timeout {
  const text = firstSet(variable)?.value ?? '0';
  if (!(Number(text) >= 0)) throw invalidArgument(variable, 'a number of seconds', text);
  return { seconds: Number(text) || DEFAULT_TIMEOUT_SECONDS, variable };
}
