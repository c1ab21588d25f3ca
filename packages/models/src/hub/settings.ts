import { homedir } from 'node:os';
import { join } from 'node:path';
import { invalidArgument } from '@tokenstep/core/authoring';
import { expandPath } from '../files/paths';
import { readText } from '../files/read';

export interface HubSettings {
  /** With no slash at the end. */
  readonly endpoint: string;
  readonly cache: string;
  readonly token?: string;
  readonly offline: boolean;
}

/** Reads the variables that Hugging Face's own clients read. An empty one counts as unset. */
export async function hubSettings(): Promise<HubSettings> {
  const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;
  const home = expandPath(
    variable('HF_HOME') ?? join(variable('XDG_CACHE_HOME') ?? join(homedir(), '.cache'), 'huggingface'),
  );
  const endpoint = (variable('HF_ENDPOINT') ?? 'https://huggingface.co').replace(/\/+$/, '');
  if (!/^https?:\/\//i.test(endpoint) || !URL.canParse(endpoint))
    throw invalidArgument('HF_ENDPOINT', 'an http or https URL', endpoint);
  // A saved login that cannot be read must not stop a public model from loading.
  const token = variable('HF_TOKEN') ?? (await readText(join(home, 'token')).catch(() => undefined))?.trim();
  return {
    endpoint,
    cache: expandPath(variable('HF_HUB_CACHE') ?? join(home, 'hub')),
    token,
    offline: /^(1|on|yes|true)$/i.test(variable('HF_HUB_OFFLINE') ?? ''),
  };
}
