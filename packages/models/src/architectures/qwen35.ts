import type { Checkpoint } from '../files/checkpoint';
import type { WeightSource } from '../plan/weights';
import type { PredictionHead } from '../plan/prediction-head';
import type { Architecture, ArchitectureOptions, Blueprint, Operations } from './blueprint';
import { attention } from './parts/attention';
import { deltaNet } from './parts/delta-net';
import { experts, sharedExpert } from './parts/experts';
import { feedForward } from './parts/feed-forward';
import { Layer } from './parts/layer';
import { ropeFrequencies } from './parts/rope';
import { Transformer } from './parts/transformer';

/** Qwen3.5's text model: gated DeltaNet layers among gated attention layers. */
export const qwen35: Architecture = (checkpoint, options) => hybrid(checkpoint, options, false);

/** The same, with routed experts and a shared one. */
export const qwen35moe: Architecture = (checkpoint, options) => hybrid(checkpoint, options, true);

async function hybrid(checkpoint: Checkpoint, { mtp }: ArchitectureOptions, hasExperts: boolean): Promise<Blueprint> {
  const { settings } = checkpoint;
  settings.allowOnly('attn_output_gate', true);
  settings.allowOnly('output_gate_type', 'silu', 'swish');
  settings.allowOnly('norm_topk_prob', true);
  checkpoint.ignore(/^(model\.)?visual\./);

  const block = (layer: Layer): Operations => [
    layer.norm('attn_norm', 'input_layernorm'),
    ...(layer.has('ssm_a', 'linear_attn.A_log') ? deltaNet(layer) : attention(layer, { headNorms: true, gated: true })),
    layer.norm('post_attention_norm', 'post_attention_layernorm'),
    ...(hasExperts ? [...experts(layer, 'chosen'), ...sharedExpert(layer)] : feedForward(layer)),
  ];
  // GGUF counts the head among the layers.
  const headKey = `${checkpoint.architecture}.nextn_predict_layers`;
  settings.allowOnly(headKey, 0, 1);
  const headLayers = Number(settings.get(headKey) ?? 0);
  const model = new Transformer(checkpoint, {
    defaults: { headSize: 256 },
    centredNorms: true,
    hasExperts,
    headLayers,
  });
  const { shape } = model;
  // The three axes of its rope have the same position for text, which leaves a plain rope.
  const ropeTables = [await ropeFrequencies(checkpoint, shape.headSize, { share: 0.25 })];
  const blueprint = await model.blueprint(block, { ropeTables, final: 'final' });

  const head = new Layer(checkpoint, shape, shape.layers, checkpoint.pick(`blk.${shape.layers}.`, 'mtp.'));
  if (mtp && head.has('nextn.eh_proj.weight', 'fc.weight'))
    return { ...blueprint, mtp: predictionHead(model, head, block) };
  if (headLayers > 0) checkpoint.ignore(new RegExp(`^blk\\.${head.index}\\.`));
  checkpoint.ignore(/^mtp\./);
  return blueprint;
}

/** One more layer, whose input is a token and the hidden state that predicted it. */
function predictionHead(
  model: Transformer,
  head: Layer,
  block: (layer: Layer) => Operations,
): PredictionHead<WeightSource> {
  const { checkpoint, shape, index } = head;
  checkpoint.settings.allowOnly('mtp_num_hidden_layers', 1);
  const ownOr = (gguf: string, folder: string, shared: WeightSource): WeightSource =>
    checkpoint.optional(head.name(`nextn.${gguf}.weight`, `${folder}.weight`), shared.rows, shape.hidden) ?? shared;
  const final = { output: 'final' };
  const merge = head.linear('nextn.eh_proj', 'fc', shape.hidden, 2 * shape.hidden, 'hidden');
  const output = { weight: ownOr('shared_head_head', 'lm_head', model.output), output: 'logits' };
  const operations: Operations = [
    { op: 'embed', table: ownOr('embed_tokens', 'embed_tokens', model.table), by: 'token', output: 'hidden' },
    head.norm('nextn.enorm', 'pre_fc_norm_embedding'),
    head.norm('nextn.hnorm', 'pre_fc_norm_hidden', { input: 'previous', output: 'hidden' }),
    { op: 'concat', inputs: ['normed', 'hidden'], output: 'joined' },
    { op: 'matmul', input: 'joined', products: [merge] },
    ...block(checkpoint.pick(head, new Layer(checkpoint, shape, index, 'mtp.layers.0.'))),
    head.has('nextn.shared_head_norm.weight', 'norm.weight')
      ? head.norm('nextn.shared_head_norm', 'norm', final)
      : { ...model.finalNorm, ...final },
    { op: 'matmul', input: 'final', products: [output] },
  ];
  return { hidden: 'final', input: 'previous', operations };
}
