import { invalidModel } from '../../errors';
import type { Checkpoint } from '../../files/checkpoint';
import { isIndex, type Settings } from '../../files/settings';
import { tokensOfSetting } from '../../tokenizer/read-tokenizer';
import type { Operations } from '../blueprint';

const SECTION = 'summary_memory';

/**
 * BDH's summary memory, as the settings under `summary_memory` describe it. `layers` is how many of the last layers have
 * one, and `operations` begin each of them by adding its memory to the buffer `hidden`.
 */
export async function summaryMemory(
  checkpoint: Checkpoint,
  vocabSize: number,
): Promise<{ layers: number; operations: Operations }> {
  const settings = sectionOf(checkpoint);
  if (!settings.flag('enabled', false)) return { layers: 0, operations: [] };
  const orZero = (key: string, usual: number): number =>
    (settings.get(key) ?? usual) === 0 ? 0 : settings.positive(key, usual);
  const tokens = await readTrigger(checkpoint, settings, vocabSize);
  const trigger = tokens.length > 0 ? 'triggered' : undefined;
  const rule = {
    period: settings.count('chunk_tokens', 32),
    decay: orZero('state_decay', 0.75),
    updateScale: orZero('state_update_scale', 0.5),
    threshold: orZero('surprise_gate_threshold', 0),
    sharpness: orZero('surprise_gate_sharpness', 8),
  };
  return {
    layers: settings.has('last_layers') ? settings.count('last_layers') : Infinity,
    operations: [
      ...(trigger ? [{ op: 'phrase', tokens, output: trigger } as const] : []),
      { op: 'summary', input: 'hidden', trigger, ...rule, output: 'memory' },
      { op: 'scale', input: 'memory', factor: orZero('residual_scale', 0.25), output: 'hidden', add: true },
    ],
  };
}

/** GGUF has no sections, and puts the section's name in front of each key. */
function sectionOf({ kind, settings, architecture }: Checkpoint): Settings {
  if (kind === 'folder') return settings.section(SECTION);
  const prefix = `${architecture}.${SECTION}.`;
  const own = Object.entries(settings.values).filter(([key]) => key.startsWith(prefix));
  return settings.with(Object.fromEntries(own.map(([key, value]) => [key.slice(prefix.length), value])));
}

/** The ids win if a model gives the text too. */
async function readTrigger(checkpoint: Checkpoint, settings: Settings, vocabSize: number): Promise<number[]> {
  const ids = settings.list('write_trigger_token_ids', isIndex, []);
  if (ids.some((token) => token >= vocabSize))
    throw invalidModel(checkpoint.path, 'has write_trigger_token_ids that are outside its vocabulary');
  const text = settings.text('write_trigger_text', '');
  return ids.length > 0 || text === '' ? ids : tokensOfSetting(checkpoint, text, vocabSize);
}
