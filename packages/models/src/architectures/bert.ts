import {
  asLayer,
  SettingsByRole,
  someRows,
  TensorsByRole,
  tokenTypes,
  unsupportedModel,
  USUAL_SETTINGS,
  type Architecture,
  type Blueprint,
  type Checkpoint,
  type Norm,
  type Operations,
  type WeightSource,
} from '../kit';

export const BERT_TENSORS = {
  tokenTable: { gguf: 'token_embd', folder: 'embeddings.word_embeddings' },
  typeTable: { gguf: 'token_types', folder: 'embeddings.token_type_embeddings' },
  positionTable: { gguf: 'position_embd', folder: 'embeddings.position_embeddings' },
  embeddingNorm: { gguf: 'token_embd_norm', folder: 'embeddings.LayerNorm' },
  layer: { gguf: 'blk.{n}.', folder: 'encoder.layer.{n}.' },
  query: { gguf: 'attn_q', folder: 'attention.self.query' },
  key: { gguf: 'attn_k', folder: 'attention.self.key' },
  value: { gguf: 'attn_v', folder: 'attention.self.value' },
  attentionOutput: { gguf: 'attn_output', folder: 'attention.output.dense' },
  attentionNorm: { gguf: 'attn_output_norm', folder: 'attention.output.LayerNorm' },
  up: { gguf: 'ffn_up', folder: 'intermediate.dense' },
  down: { gguf: 'ffn_down', folder: 'output.dense' },
  feedForwardNorm: { gguf: 'layer_output_norm', folder: 'output.LayerNorm' },
  // The two matrices of a classification head.
  pooler: { gguf: 'cls', folder: 'bert.pooler.dense' },
  classifier: { gguf: 'cls.output', folder: 'classifier' },
};
type Role = keyof typeof BERT_TENSORS;

export const BERT_WRAPPER = 'bert.';

const SETTINGS = { ...USUAL_SETTINGS, epsilon: { gguf: 'attention.layer_norm_epsilon', folder: 'layer_norm_eps' } };

/** How a relative of BERT departs from it. */
export interface BertFamily {
  /** What a folder with a head has in front of the names of the encoder's tensors. */
  readonly wrapper: string;
  readonly tensors?: Partial<typeof BERT_TENSORS>;
  /** The row of the position table that a text's first token takes. */
  readonly firstPosition: number;
}

/** BERT. In a GGUF file, XLM-RoBERTa has this name too. */
export const bert: Architecture = (checkpoint) => encoder(checkpoint, { wrapper: BERT_WRAPPER, firstPosition: 0 });

/** Learned positions, attention in both directions, and a layer norm after each part of a layer. */
export function encoder(checkpoint: Checkpoint, family: BertFamily): Blueprint {
  keepPlainEncoder(checkpoint);
  const settings = new SettingsByRole(checkpoint, SETTINGS);
  settings.allowOnly('isCausal', false);
  const hidden = settings.count('hidden');
  const feedForwardSize = settings.count('feedForwardSize');
  const headSize = Math.ceil(hidden / settings.count('heads'));
  const epsilon = settings.positive('epsilon', 1e-12);
  const scale = 1 / Math.sqrt(headSize);

  function norm(tensors: TensorsByRole<Role>, role: Role): Norm<WeightSource> {
    const [weight, bias] = [tensors.weight(role, hidden), tensors.bias(role, hidden)];
    return { op: 'norm', kind: 'layer', input: 'hidden', output: 'hidden', weight, bias, epsilon };
  }

  function block(layer: TensorsByRole<Role>): Operations {
    const projections = (['query', 'key', 'value'] as const).map((role) => layer.linear(role, hidden, hidden, role));
    const merge = layer.linear('attentionOutput', hidden, hidden, 'hidden');
    const up = layer.linear('up', feedForwardSize, hidden, 'expanded');
    const down = layer.linear('down', hidden, feedForwardSize, 'hidden');
    return [
      { op: 'matmul', input: 'hidden', products: projections },
      { op: 'bidirectional', query: 'query', key: 'key', value: 'value', output: 'attended', headSize, scale },
      { op: 'matmul', input: 'attended', products: [{ ...merge, add: true }] },
      norm(layer, 'attentionNorm'),
      { op: 'matmul', input: 'hidden', products: [{ ...up, activation: 'geluErf' }] },
      { op: 'matmul', input: 'expanded', products: [{ ...down, add: true }] },
      norm(layer, 'feedForwardNorm'),
    ];
  }

  const tensors = new TensorsByRole(checkpoint, { ...BERT_TENSORS, ...family.tensors });
  const body = tensors.unwrap(family.wrapper, 'tokenTable');
  const stored = body.weight('positionTable', undefined, hidden);
  const positions = someRows(stored, family.firstPosition, stored.rows - family.firstPosition);
  const types = tokenTypes(body, 'typeTable', hidden);
  const operations = asLayer([
    { op: 'embed', table: body.weight('tokenTable', undefined, hidden), by: 'token', output: 'hidden' },
    types.operation,
    { op: 'embed', table: positions, by: 'position', output: 'hidden', add: true },
    norm(body, 'embeddingNorm'),
  ]);
  for (let index = 0; index < settings.count('layers'); index++)
    operations.push(...asLayer(block(body.within('layer', index))));

  const hasHead = tensors.has('classifier');
  if (hasHead) operations.push(...scoringHead(tensors, hidden));
  return { operations, inputs: types.inputs, head: hasHead ? 'score' : 'none', contextLength: positions.rows };
}

/** `classifier(tanh(pooler(hidden)))`, which a cross-encoder applies to the state of its first token. */
function scoringHead(tensors: TensorsByRole<Role>, hidden: number): Operations {
  const { checkpoint } = tensors;
  const { path } = checkpoint;
  // llama.cpp's converter leaves out BERT's pooler, and without it the scores are not the model's.
  if (!tensors.has('pooler'))
    throw unsupportedModel(path, 'a classifier without its pooler', "load the model's Hugging Face folder");
  const name = `${tensors.name('classifier')}.weight`;
  // A GGUF file stores a matrix of one row as a vector.
  const isVector = checkpoint.shapeOf(name).length === 1;
  const weight = isVector ? checkpoint.tensor(name, hidden) : checkpoint.tensor(name, undefined, hidden);
  if (weight.rows > 1)
    throw unsupportedModel(path, `a head with ${weight.rows} labels`, 'use a cross-encoder with one');
  const pooler = tensors.linear('pooler', hidden, hidden, 'pooled');
  return [
    { op: 'matmul', input: 'hidden', products: [{ ...pooler, activation: 'tanh' }] },
    { op: 'matmul', input: 'pooled', products: [{ weight, bias: tensors.bias('classifier', 1), output: 'logits' }] },
  ];
}

/** Leaves out what only pre-training used, and refuses other activations and kinds of position. */
function keepPlainEncoder(checkpoint: Checkpoint): void {
  const { settings } = checkpoint;
  checkpoint.ignore(/(^|\.)(embeddings\.(position|token_type)_ids$|pooler\.dense\.)/);
  checkpoint.ignore(/^(cls\.(predictions|seq_relationship)|lm_head)\./);
  settings.allowOnly('hidden_act', 'gelu');
  settings.allowOnly('position_embedding_type', 'absolute');
  settings.allowOnly('is_decoder', false);
}
