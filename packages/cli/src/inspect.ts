import type { LoadOptions, RetrievalInfo } from '@tokenstep/core';
import { openModel, weightBytes, type CacheGroup, type Operation, type Plan } from '@tokenstep/models';
import { Command } from 'commander';
import { formatOption, MODEL_ARGUMENT } from './flags';
import { formatBytes, ProgressBar } from './progress';

interface InspectFlags extends Pick<LoadOptions, 'quantize'> {
  template?: boolean;
  json?: boolean;
}

const JOURNAL_ROWS = 16;

export function inspectCommand(): Command {
  return new Command('inspect')
    .description("show a model's sizes, formats, template and memory, without loading its weights")
    .argument(...MODEL_ARGUMENT)
    .addOption(formatOption('--quantize <format>', 'as it would be if converted at load'))
    .option('--template', 'print the whole chat template, and nothing else')
    .option('--json', 'print one JSON object')
    .action(inspect);
}

async function inspect(source: string, { quantize, template, json }: InspectFlags): Promise<void> {
  const bar = new ProgressBar(process.stderr);
  const opening = openModel(source, { quantize, onProgress: (progress) => bar.show(progress) });
  const { plan, info, tokenizer, chatTemplate } = await opening.finally(() => bar.clear());
  const { operations } = plan.entries.main;
  const count = (...names: Operation['op'][]): number => operations.filter(({ op }) => names.includes(op)).length;
  const { cacheGroups } = plan;
  const report = {
    ...info,
    hiddenSize: plan.buffers[operations.find((step) => step.op === 'embed')?.output ?? ''],
    attentionLayers: count('attention', 'bidirectional'),
    recurrentLayers: count('delta', 'hebbian', 'mamba'),
    formats: formatsOf(plan),
    cacheBytesPerToken: sum(cacheGroups.map(bytesPerToken)),
    windows: cacheGroups.flatMap((group) =>
      group.kind === 'window' ? { tokens: group.window, bytesPerToken: bytesPerToken(group) } : [],
    ),
    stateBytes: sum(cacheGroups.map(stateBytes)),
    chatTemplate: chatTemplate ?? null,
  };
  if (json || template) {
    process.stdout.write(json ? `${JSON.stringify(report)}\n` : (chatTemplate ?? ''));
    return;
  }

  const { contextLength, leastWeightBytes = info.weightBytes } = info;
  const { attentionLayers, recurrentLayers, cacheBytesPerToken, formats } = report;
  const quoted = (tokens: readonly number[]): string =>
    tokens.map((token) => JSON.stringify(tokenizer.decode([token]))).join(', ');
  const cacheAt = (length: number): number =>
    length * cacheBytesPerToken -
    sum(report.windows.map((group) => Math.max(0, length - group.tokens) * group.bytesPerToken));
  const sliding = report.windows.map(
    (group) => `, ${formatBytes(group.bytesPerToken)} of it only for the last ${group.tokens}`,
  );
  const memoryAt = (tokens: number): string =>
    `${formatBytes(info.weightBytes + report.stateBytes + cacheAt(tokens))} with ${tokens} tokens`;
  const lengths = [...new Set([Math.min(4096, contextLength), contextLength])].filter(Number.isFinite);
  const recommended = Object.entries(info.sampling).map(([name, value]) => `${name} ${String(value)}`);
  const rows = {
    architecture: info.architecture,
    parameters: info.parameters.toLocaleString('en-US'),
    layers: `${attentionLayers} with attention, ${recurrentLayers} recurrent; ${report.hiddenSize} wide`,
    vocabulary: `${info.vocabSize} tokens`,
    context: Number.isFinite(contextLength) ? `${contextLength} tokens` : 'unlimited',
    ...(info.retrieval && { retrieval: describeRetrieval(info.retrieval) }),
    'stop tokens': quoted(info.stopTokens) || 'none',
    sampling: recommended.join(', ') || 'none recommended',
    template: chatTemplate
      ? `${JSON.stringify(chatTemplate.slice(0, 60))}, ${chatTemplate.length} characters in all`
      : 'none',
    formats: Object.entries(formats)
      .map(([format, bytes]) => `${format.toUpperCase()} ${formatBytes(bytes)}`)
      .join(', '),
    weights: formatBytes(info.weightBytes),
    ...(leastWeightBytes < info.weightBytes && {
      'at the least': `${formatBytes(leastWeightBytes)} of them in memory, and the rest read from disk`,
    }),
    cache: cacheBytesPerToken > 0 ? `${formatBytes(cacheBytesPerToken)} for each token${sliding.join('')}` : 'none',
    ...(report.stateBytes > 0 && { state: `${formatBytes(report.stateBytes)} for each sequence and each checkpoint` }),
    memory: lengths.map(memoryAt).join(', '),
  };
  for (const [name, value] of Object.entries(rows)) console.log(`${name.padEnd(14)}${value}`);
}

function describeRetrieval({ refusal, scores, pooling, normalize, maxTokens, prompts }: RetrievalInfo): string {
  if (refusal) return refusal;
  if (scores) return `reranks pairs of up to ${maxTokens} tokens`;
  const how = `${pooling ?? 'unknown'} pooling${normalize ? ', normalised' : ''}`;
  return `embeds up to ${maxTokens} tokens; ${how}; prompts: ${Object.keys(prompts).join(', ') || 'none'}`;
}

/** The bytes in each format, most first. */
function formatsOf({ weights }: Plan): Record<string, number> {
  const bytes = new Map<string, number>();
  for (const weight of weights) {
    const format = weight.loadAs ?? weight.format;
    bytes.set(format, (bytes.get(format) ?? 0) + weightBytes(weight));
  }
  return Object.fromEntries([...bytes].sort((a, b) => b[1] - a[1]));
}

/** A key and a value for each head, as float16. */
function bytesPerToken(group: CacheGroup): number {
  return group.kind === 'state'
    ? 0
    : sum(group.parts.map(({ heads, headSize, valueSize = headSize }) => 2 * heads * (headSize + valueSize)));
}

/** A state is float32. It also has room for the inputs of a short step, so that part of one can be committed. */
function stateBytes(group: CacheGroup): number {
  if (group.kind !== 'state') return 0;
  return sum(group.parts.map(({ memory, journalRow }) => 4 * (memory + JOURNAL_ROWS * journalRow)));
}

function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
